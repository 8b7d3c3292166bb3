with customers as (

    select * from {{ ref('stg_customers') }}

),

orders as (

    select * from {{ ref('fct_orders') }}

),

spending as (

    select
        user_id,
        count(*) as orders_kept,
        sum(amount_paid) as lifetime_value
    from orders
    where status <> 'returned'
    group by user_id

)

select
    customers.customer_id,
    customers.display_name,
    customers.email,
    customers.city,
    coalesce(spending.orders_kept, 0) as orders_kept,
    {{ as_money('coalesce(spending.lifetime_value, 0)') }} as lifetime_value
from customers
left join spending on spending.user_id = customers.customer_id
