with sold as (

    select sku, sum(quantity) as units_sold
    from {{ ref('stg_order_items') }}
    group by sku

)

select
    sku,
    products.product_name,
    prices.supplier,
    sold.units_sold as units_to_order,
    {{ as_money('sold.units_sold * prices.unit_cost') }} as expected_cost
from sold
inner join {{ ref('products') }} as products using (sku)
inner join {{ ref('stg_prices') }} as prices using (sku)
where sold.units_sold >= products.reorder_after
