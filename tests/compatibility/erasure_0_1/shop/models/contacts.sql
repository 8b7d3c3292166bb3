select id as customer_id, email, md5(email) as email_hash from {{ source('raw', 'customers') }}
