-- Ids overlap between tables but disagree row by row, so a wrong binding changes the result.
create schema raw;
create table raw.trips (
    trip_id integer, rider_id integer, city varchar, fare double, stops integer,
    promo varchar, note varchar, started_at timestamp
);
insert into raw.trips values
    (1, 1, 'Oslo', 12.5,   2,  'FIRST', null, '2024-01-01'),
    (2, 3, 'Oslo', 8.25,   10, null,    null, '2024-01-02'),
    (3, 2, 'Riga', 19.999, 9,  'RAIN',  null, '2024-01-03'),
    (4, 3, 'Riga', 30.0,   1,  'RAIN',  null, '2024-01-04'),
    (5, 4, 'Bonn', 4.5,    12, null,    null, '2024-01-05'),
    (6, 1, 'Bonn', 7.0,    3,  'FIRST', null, '2024-01-06');
create table raw.riders (rider_id integer, rider_name varchar, passenger_id integer);
insert into raw.riders values (1, 'a', 4), (2, 'b', 3), (3, 'c', 2), (4, 'd', 1), (5, 'e', 9);
create table raw.old_trips (trip_id integer, rider_id integer);
insert into raw.old_trips values (-1, 5), (-2, 2);
