{{ config(materialized='incremental', unique_key='id') }}
select v.id, c.email, v.page
from {{ source('raw', 'visits') }} v
join {{ ref('contacts') }} c on c.customer_id = v.customer_id
