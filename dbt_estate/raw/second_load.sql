-- What arrives between the first dbt run and the second, so that models hold real history.
update raw.customers
set city = 'Porto', updated_at = timestamp '2025-02-01 10:00'
where id in (1004, 1007, 1012);

update raw.orders set status = 'shipped' where order_id in (5055, 5056);

insert into raw.orders values
    (5061, 1007, 'placed', 39.0, null, timestamp '2025-02-01 11:00'),
    (5062, 1023, 'placed', 22.5, 'WELCOME', timestamp '2025-02-01 15:30');

insert into raw.order_items values
    (141, 5061, 'POT-CLAY', 1, 39.00),
    (142, 5062, 'TEA-SENCHA', 2, 11.25);

insert into raw.payments values
    (9061, 5061, 'voucher', 1000, timestamp '2025-02-01 11:02'),
    (9062, 5061, 'card', 2900, timestamp '2025-02-01 11:03'),
    (9063, 5062, 'card', 2250, timestamp '2025-02-01 15:31');
