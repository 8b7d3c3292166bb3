select order_id, user_id, coupon, total from {{ source('raw', 'orders') }}
