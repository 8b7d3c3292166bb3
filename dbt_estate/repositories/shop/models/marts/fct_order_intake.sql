{{ config(materialized='incremental', unique_key='order_id', on_schema_change='fail') }}

-- Each order as it first arrived. The shop overwrites `status`, so a full refresh loses this.
with orders as (

    select * from {{ ref('stg_orders') }}

    {% if is_incremental() %}
    where ordered_at > (select max(ordered_at) from {{ this }})
    {% endif %}

),

customers as (

    select * from {{ ref('stg_customers') }}

)

select
    orders.order_id,
    orders.user_id,
    customers.email as receipt_sent_to,
    orders.status as first_status,
    orders.ordered_at
from orders
left join customers on customers.customer_id = orders.user_id
