select sum(total) as total from {{ source('raw', 'orders') }}
