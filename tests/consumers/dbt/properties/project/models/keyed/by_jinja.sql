{{ config(unique_key=var('buyer'), alias='computed_key') }}
select order_id, user_id, coupon, total from {{ source('raw', 'orders') }}
