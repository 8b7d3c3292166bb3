with source as (

    select * from {{ source('storefront', 'order_items') }}

),

renamed as (

    select
        item_id,
        order_id,
        sku,
        quantity,
        {{ as_money('quantity * unit_price') }} as line_total
    from source

)

select * from renamed
