with orders as (

    select * from {{ ref('fct_orders') }}

)

select
    cast(ordered_at as date) as order_date,
    count(*) as orders,
    count(distinct user_id) as buyers,
    sum({{ as_money('order_total') }}) as revenue
from orders
where status <> 'returned'
group by 1
