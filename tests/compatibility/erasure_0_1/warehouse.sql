create schema raw;
create table raw.customers (id int primary key, email text, phone text, referred_by int);
create table raw.orders (id int primary key, customer_id int references raw.customers (id), total int);
create table raw.order_lines (id int, order_id int, item text);
create table raw.visits (id int, customer_id int, page text);
create table raw.notes (id int, body text);
create table raw.scans (id int, image text);
insert into raw.customers values
    (1, 'ann@example.com', '+44 7700 900101', null), (2, 'bob@example.com', '+44 7700 900102', null),
    (3, 'cat@example.com', '+44 7700 900103', 1), (4, 'dan@example.com', '+44 7700 900104', 2);
insert into raw.orders values (11, 1, 10), (12, 2, 20), (13, 3, 30), (14, 4, 40);
insert into raw.order_lines values (21, 11, 'cup'), (22, 12, 'pot'), (23, 13, 'pan'), (24, 14, 'jug');
insert into raw.visits values (31, 1, '/a'), (32, 2, '/b'), (33, 3, '/c'), (34, 4, '/d');
insert into raw.notes values (1, 'Write to ann@example.com'), (2, 'Ring +447700900102'),
    (3, 'Write to cat@example.com');
insert into raw.scans values (1, 'a.png');
