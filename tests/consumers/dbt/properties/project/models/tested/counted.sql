select user_id, count(*) as visits from {{ source('raw', 'visits') }} group by 1
