with orders as (

    select * from {{ source('shop', 'fct_orders') }}
    where user_id is not null

)

select
    user_id as customer_id,
    count(*) as orders_placed,
    max(ordered_at) as last_ordered_at
from orders
group by user_id
