select order_id, user_id, order_total, amount_paid
from {{ ref('fct_orders') }}
where amount_paid <> {{ as_money('order_total') }}
