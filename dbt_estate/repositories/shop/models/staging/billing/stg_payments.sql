with source as (

    select * from {{ source('billing', 'payments') }}

),

renamed as (

    select
        payment_id,
        order_id,
        payment_method,
        {{ from_cents('amount_cents') }} as amount,
        paid_at
    from source

)

select * from renamed
