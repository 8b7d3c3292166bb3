with source as (

    select * from {{ source('storefront', 'customers') }}

),

renamed as (

    select
        id as customer_id,
        display_name,
        lower(trim(email)) as email,
        city
    from source

)

select * from renamed
