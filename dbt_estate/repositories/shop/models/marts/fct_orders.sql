with orders as (

    select * from {{ ref('stg_orders') }}

),

payments as (

    select * from {{ ref('stg_payments') }}

),

paid as (

    select
        order_id,
        {% for method in var('payment_methods') -%}
        sum(case when payment_method = '{{ method }}' then amount else 0 end) as by_{{ method }},
        {% endfor -%}
        sum(amount) as amount_paid
    from payments
    group by order_id

),

final as (

    select
        orders.order_id,
        orders.user_id,
        orders.status,
        orders.order_total,
        {% for method in var('payment_methods') -%}
        {{ as_money('paid.by_' ~ method) }} as paid_by_{{ method }},
        {% endfor -%}
        {{ as_money('coalesce(paid.amount_paid, 0)') }} as amount_paid,
        orders.ordered_at
    from orders
    left join paid on paid.order_id = orders.order_id

)

select * from final
