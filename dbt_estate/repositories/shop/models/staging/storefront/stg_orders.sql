with source as (

    select * from {{ source('storefront', 'orders') }}

),

renamed as (

    select
        order_id,
        user_id,
        {{ is_guest('user_id') }} as is_guest,
        status,
        order_total,
        coupon_code,
        ordered_at
    from source

)

select * from renamed
