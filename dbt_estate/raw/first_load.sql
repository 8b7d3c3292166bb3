-- The shop's raw tables after its first weeks. DuckDB and PostgreSQL both run this file.
create schema raw;

create table raw.customers as
select
    cast(1000 + n as integer) as id,
    'Customer ' || lpad(cast(n as text), 2, '0') as display_name,
    'customer' || lpad(cast(n as text), 2, '0') || '@example.com' as email,
    (array['Lisbon', 'Malmö', 'Leeds', 'Kraków'])[n % 4 + 1] as city,
    timestamp '2025-01-01 09:00' + n * interval '5 hours' as updated_at
from generate_series(1, 24) as series (n);

create table raw.order_items as
select
    cast(n as integer) as item_id,
    cast(5001 + n % 60 as integer) as order_id,
    (array['TEA-ASSAM', 'TEA-SENCHA', 'TEA-OOLONG', 'POT-CLAY', 'CUP-GLASS'])[n % 7 % 5 + 1] as sku,
    cast(n % 3 + 1 as integer) as quantity,
    cast((array[8.5, 11.25, 14.9, 39, 6.75])[n % 7 % 5 + 1] as numeric(8, 2)) as unit_price
from generate_series(1, 140) as series (n);

-- Every tenth order is a guest's, and has no user.
create table raw.orders as
select
    order_id,
    case when order_id % 10 <> 0 then 1001 + order_id * 7 % 22 end as user_id,
    case when order_id % 13 = 0 then 'returned' when order_id > 5054 then 'placed' else 'shipped' end
        as status,
    cast(sum(quantity * unit_price) as double precision) as order_total,
    case when order_id % 6 = 0 then 'WELCOME' end as coupon_code,
    timestamp '2025-01-10 08:00' + (order_id - 5000) * interval '7 hours' as ordered_at
from raw.order_items
group by order_id
order by order_id;

create table raw.payments as
select
    order_id + 4000 as payment_id,
    order_id,
    (array['card', 'card', 'transfer', 'voucher'])[order_id % 4 + 1] as payment_method,
    cast(round(order_total * 100) as integer) as amount_cents,
    ordered_at + interval '2 minutes' as paid_at
from raw.orders;

create table raw.price_feed as
select
    sku,
    case when sku like 'TEA%' then 'leaf-wholesale' else 'kiln-works' end as supplier,
    cast(min(unit_price) * (0.5 + 0.01 * n) as numeric(8, 2)) as unit_cost,
    date '2025-01-20' + cast(n as integer) as quoted_on
from raw.order_items
cross join generate_series(1, 3) as series (n)
group by sku, n
order by sku, n;

-- No dbt source declares this table, so no lineage leads to it.
create table raw.mail_log as
select
    id - 1000 as log_id,
    updated_at + interval '1 minute' as logged_at,
    'Welcome mail sent to ' || upper(email) as message
from raw.customers
where id % 3 = 2;
