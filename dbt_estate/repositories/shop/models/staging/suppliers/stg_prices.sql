with source as (

    select * from {{ source('suppliers', 'price_feed') }}

),

ranked as (

    select
        *,
        row_number() over (partition by sku order by quoted_on desc) as recency
    from source

)

select sku, supplier, unit_cost, quoted_on
from ranked
where recency = 1
