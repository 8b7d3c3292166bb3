# Each case shifts nodes of project/, and lists all that must come of it.

a source column in another letter case:
  producers: [raw.orders]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/sources.yml:19
      -          - name: USER_ID  # empty for guests
      +          - name: customer_id  # empty for guests

a name that YAML would misread:
  producers: [raw.orders]
  rename: {user_id: "no"}
  expect:
    diff: |
      models/sources.yml:19
      -          - name: USER_ID  # empty for guests
      +          - name: "no"  # empty for guests

a name that SQL would misread:
  producers: [raw.orders]
  rename: {coupon: order, total: "a, b"}
  expect:
    diff: |
      models/sources.yml:25
      -          - name: "coupon"
      +          - name: "order"
      +            quote: true
      models/sources.yml:33
      -          - {name: total, data_type: double}
      +          - {name: "a, b", data_type: double, quote: true}
      models/versioned/ledger.yml:27
      -        rows: [{total: 1}]
      +        rows: [{"a, b": 1}]

a swap:
  producers: [raw.orders]
  rename: {user_id: order_id, order_id: user_id}
  expect:
    diff: |
      models/sources.yml:16
      -          - name: order_id
      +          - name: user_id
      models/sources.yml:19
      -          - name: USER_ID  # empty for guests
      +          - name: order_id  # empty for guests

a name in SQL quotes:
  producers: [raw.users]
  rename: {Full Name: Display Name}
  expect:
    diff: |
      models/sources.yml:37
      -        columns: [{name: user_id}, {name: '"Full Name"', tests: [not_null]}]
      +        columns: [{name: user_id}, {name: '"Display Name"', tests: [not_null]}]

a freshness query and a quoted entry:
  producers: [raw.visits]
  rename: {seen_at: at, Page Name: page}
  expect:
    diff: |
      models/sources.yml:41
      -            select max(seen_at)
      -            from {{ this }} where seen_at::date > '2020-01-01' -- seen_at is UTC
      +            select max("at")
      +            from {{ this }} where "at"::date > '2020-01-01' -- seen_at is UTC
      models/sources.yml:44
      -          - name: Page Name
      +          - name: page

freshness inherited from the source:
  producers: [raw.orders]
  rename: {loaded_at: synced_at}
  expect:
    diff: |
      models/sources.yml:14
      -          event_time: loaded_at
      +          event_time: synced_at
      +          loaded_at_field: synced_at
      +          freshness:
      +            filter: synced_at > date '2020-01-01' and 'loaded_at' <> ''

freshness that every table takes:
  producers: [raw.orders, raw.users, raw.visits]
  rename: {loaded_at: synced_at}
  expect:
    diff: |
      models/sources.yml:6
      -      loaded_at_field: loaded_at
      +      loaded_at_field: synced_at
      models/sources.yml:9
      -        filter: "loaded_at > date '2020-01-01' and 'loaded_at' <> ''"
      +        filter: "synced_at > date '2020-01-01' and 'loaded_at' <> ''"
      models/sources.yml:14
      -          event_time: loaded_at
      +          event_time: synced_at

a drop takes the entry and its tests:
  producers: [raw.orders]
  drop: [coupon, total]
  expect:
    removed_tests: [source_accepted_values_raw_orders_coupon__A__B]
    diff: |
      models/sources.yml:25
      -          - name: "coupon"
      -            description: |
      -              A code.
      -
      -              Upper case.
      -            data_tests:
      -              - accepted_values: {values: [A, B]}
      -
      -          - {name: total, data_type: double}
      models/versioned/ledger.yml:27
      -        rows: [{total: 1}]
      +        rows: [{}]

a drop empties a flow list:
  producers: [raw.users]
  drop: [user_id, Full Name]
  expect:
    removed_tests: [source_not_null_raw_users__Full_Name_]
    diff: |
      models/sources.yml:37
      -        columns: [{name: user_id}, {name: '"Full Name"', tests: [not_null]}]

a drop that freshness needs:
  producers: [raw.orders]
  drop: [loaded_at]
  expect:
    holds: {orders: used_in_logic at models/sources.yml:14}

a retype of declared types:
  producers: [raw.orders]
  following: [checked]
  retype: {total: "DECIMAL(12,2)"}
  expect:
    diff: |
      models/sources.yml:33
      -          - {name: total, data_type: double}
      +          - {name: total, data_type: "decimal(12,2)"}
      models/tested/schema.yml:42
      -            data_type: double  # euros
      +            data_type: decimal(12,2)  # euros

a source table moves:
  producers: [raw.orders, raw.users]
  move: moved
  expect:
    diff: |
      models/sources.yml:11
      +        identifier: moved
      models/sources.yml:36
      -        identifier: 'users'
      +        identifier: 'moved'

a model moves:
  producers: [checked, by_jinja, undocumented, ledger.v2]
  move: moved
  expect:
    diff: |
      dbt_project.yml:19
      +    tested:
      +      undocumented:
      +        +alias: moved
      models/keyed/by_jinja.sql:1
      -{{ config(unique_key=var('buyer'), alias='computed_key') }}
      +{{ config(unique_key=var('buyer'), alias='moved') }}
      models/tested/schema.yml:6
      +          alias: moved
      models/tested/schema.yml:54
      -                  expression: "{{ target.schema }}.checked (user_id)"
      +                  expression: "{{ target.schema }}.moved (user_id)"
      models/versioned/ledger.yml:17
      +        config:
      +          alias: moved

an anchor whose users agree:
  producers: [events.clicks, events.taps, events.swipes, events.scrolls]
  rename: {user_id: visitor_id}
  expect:
    diff: |
      models/sources.yml:53
      -            name: user_id  # the visitor
      +            name: visitor_id  # the visitor

an anchor whose own entry shifts:
  producers: [events.clicks]
  rename: {user_id: visitor_id}
  expect:
    diff: |
      models/sources.yml:53
      -            name: user_id  # the visitor
      +            name: visitor_id  # the visitor
      models/sources.yml:57
      -        columns: *event_columns  # the same shape
      +        columns:  # the same shape
      +          - name: user_id  # the visitor
      +            data_tests: [not_null]
      +          - name: coupon
      models/sources.yml:60
      -          - *visitor
      +          - name: user_id  # the visitor
      +            data_tests: [not_null]
      models/sources.yml:64
      -          - <<: *visitor
      +          - <<:
      +              name: user_id  # the visitor
      +              data_tests: [not_null]

an alias that shifts alone:
  producers: [events.taps]
  rename: {user_id: visitor_id}
  expect:
    diff: |
      models/sources.yml:57
      -        columns: *event_columns  # the same shape
      +        columns:  # the same shape
      +          - name: visitor_id  # the visitor
      +            data_tests: [not_null]
      +          - name: coupon

a merge key that shifts alone:
  producers: [events.scrolls]
  rename: {user_id: visitor_id}
  expect:
    diff: |
      models/sources.yml:64
      -          - <<: *visitor
      +          - <<:
      +              name: visitor_id  # the visitor
      +              data_tests: [not_null]

a dropped entry that holds an anchor:
  producers: [events.clicks, events.taps]
  drop: [user_id]
  expect:
    removed_tests: [source_not_null_events_clicks_user_id, source_not_null_events_taps_user_id]
    diff: |
      models/sources.yml:52
      -          - &visitor
      -            name: user_id  # the visitor
      -            data_tests: [not_null]
      models/sources.yml:60
      -          - *visitor
      +          - name: user_id  # the visitor
      +            data_tests: [not_null]
      models/sources.yml:64
      -          - <<: *visitor
      +          - <<:
      +              name: user_id  # the visitor
      +              data_tests: [not_null]

a dropped alias:
  producers: [events.swipes]
  drop: [user_id]
  expect:
    removed_tests: [source_not_null_events_swipes_user_id]
    diff: |
      models/sources.yml:60
      -          - *visitor

a top-level anchor whose users agree:
  following: [left_side, right_side]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/shared/schema.yml:3
      -  name: user_id
      +  name: customer_id

a top-level anchor with one user shifting:
  following: [left_side]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/shared/schema.yml:11
      -  - *buyer
      +  - name: customer_id
      +    data_tests: [not_null]

an alias that no copy can replace:
  following: [flow_side]
  rename: {total: amount}
  expect:
    contain: [flow_side]

the same alias in a producer:
  producers: [flow_side]
  rename: {total: amount}
  expect:
    holds: {flow_side: shared_definition at models/shared/schema.yml:6}

a contract, its constraints and keys that point at it:
  following: [checked]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/tested/schema.yml:9
      -            columns: [user_id]
      +            columns: [customer_id]
      models/tested/schema.yml:12
      -                user_id > 0 and order_id
      -                  <> user_id
      +                customer_id > 0 and order_id
      +                  <> customer_id
      models/tested/schema.yml:33
      -          - name: user_id
      +          - name: customer_id
      models/tested/schema.yml:38
      -                  expression: '"user_id" < 100'
      +                  expression: '"customer_id" < 100'
      models/tested/schema.yml:49
      -            to_columns: [user_id]
      +            to_columns: [customer_id]
      models/tested/schema.yml:54
      -                  expression: "{{ target.schema }}.checked (user_id)"
      +                  expression: "{{ target.schema }}.checked (customer_id)"

both ends of a foreign key:
  following: [child]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/tested/schema.yml:47
      -            columns: [user_id]
      +            columns: [customer_id]
      models/tested/schema.yml:51
      -          - name: user_id
      +          - name: customer_id

a constraint goes with its only column:
  following: [checked]
  drop: [coupon]
  expect:
    diff: |
      models/tested/schema.yml:14
      -          - {type: check, expression: coupon <> 'coupon'}
      models/tested/schema.yml:39
      -          - name: coupon
      -            data_type: varchar

a constraint that needs a dropped column:
  following: [checked]
  drop: [user_id]
  expect:
    holds: {checked: used_in_logic at models/tested/schema.yml:11, child: used_in_logic at models/tested/schema.yml:49}
    removed_tests: [unique_checked_user_id]
    diff: |
      models/tested/schema.yml:8
      -          - type: primary_key
      -            columns: [user_id]
      models/tested/schema.yml:33
      -          - name: user_id
      -            data_type: integer
      -            tests: [unique]
      -            constraints:
      -                - type: check
      -                  expression: '"user_id" < 100'

versions that all shift:
  following: [ledger.v1, ledger.v2, ledger.v3]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/versioned/ledger.yml:6
      -      - name: user_id
      +      - name: customer_id
      models/versioned/ledger.yml:13
      -            exclude: [user_id]
      -          - name: user_id
      +            exclude: [customer_id]
      +          - name: customer_id
      models/versioned/ledger.yml:20
      -          - include: [user_id, coupon]
      +          - include: [customer_id, coupon]

a version with its own entry:
  following: [ledger.v1]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/versioned/ledger.yml:14
      -          - name: user_id
      +          - name: customer_id

versions that disagree:
  following: [ledger.v2]
  rename: {user_id: customer_id}
  expect:
    contain: [ledger.v2]

versions that all drop:
  following: [ledger.v1, ledger.v2, ledger.v3]
  drop: [coupon]
  expect:
    diff: |
      models/versioned/ledger.yml:8
      -      - name: coupon
      models/versioned/ledger.yml:20
      -          - include: [user_id, coupon]
      +          - include: [user_id]

settings in a config call:
  following: [by_call]
  rename: {user_id: customer_id}
  expect:
    diff: |
      dbt_project.yml:19
      +      by_call:
      +        +cluster_by:
      +          - customer_id
      models/keyed/by_call.sql:4
      -    unique_key=['order_id', "user_id"],
      -    indexes=[{'columns': ['user_id'], 'unique': false}],
      -    incremental_predicates=["DBT_INTERNAL_DEST.user_id > 0 and 'user_id' <> ''"],
      +    unique_key=['order_id', "customer_id"],
      +    indexes=[{'columns': ['customer_id'], 'unique': false}],
      +    incremental_predicates=["DBT_INTERNAL_DEST.customer_id > 0 and 'user_id' <> ''"],

settings in dbt_project.yml:
  following: [by_project]
  rename: {user_id: Customer Id}
  expect:
    diff: |
      dbt_project.yml:19
      -        +unique_key: user_id
      +        +unique_key: '"Customer Id"'
      +        +cluster_by:
      +          - '"Customer Id"'

a setting that Jinja computes:
  following: [by_jinja]
  rename: {user_id: customer_id}
  expect:
    contain: [by_jinja]

a dropped unique key:
  following: [by_call]
  drop: [user_id]
  expect:
    holds: {by_call: used_in_logic at dbt_project.yml:17}

a YAML snapshot:
  producers: [history]
  rename: {user_id: customer_id}
  expect:
    diff: |
      snapshots/history.yml:5
      -      unique_key: "order_id || '-' || user_id"
      +      unique_key: "order_id || '-' || customer_id"
      snapshots/history.yml:7
      -      check_cols: [user_id, total]
      +      check_cols: [customer_id, total]

a time spine:
  producers: [days]
  rename: {date_day: day_date}
  expect:
    diff: |
      models/tested/semantic.yml:30
      -    time_spine: {standard_granularity_column: date_day}
      +    time_spine: {standard_granularity_column: day_date}
      models/tested/semantic.yml:32
      -      - name: date_day
      +      - name: day_date

a seed with its own types:
  producers: [fees]
  rename: {code: iso;code}
  expect:
    diff: |
      dbt_project.yml:28
      -        +column_types: {code: varchar(3)}
      +        +column_types: {iso;code: varchar(3)}
      seeds/rates/fees.csv:1
      -"code";rate;note
      +"iso;code";rate;note

a seed that shares its types:
  producers: [taxes]
  rename: {rate: share}
  expect:
    diff: |
      dbt_project.yml:28
      +      taxes:
      +        +column_types:
      +          share: double
      seeds/rates/taxes.csv:1
      -code,rate
      +code,share

seeds that agree about shared types:
  producers: [fees, taxes]
  rename: {rate: share}
  expect:
    diff: |
      dbt_project.yml:25
      -        rate: double
      +        share: double
      seeds/rates/fees.csv:1
      -"code";rate;note
      +"code";share;note
      seeds/rates/taxes.csv:1
      -code,rate
      +code,share

a seed loses its last column:
  producers: [fees]
  drop: [note]
  expect:
    diff: |
      seeds/rates/fees.csv:1
      -"code";rate;note
      -EUR;1.5;"a;b"
      -USD;2;"two
      -lines"
      +"code";rate
      +EUR;1.5
      +USD;2

a seed loses its first column:
  producers: [fees]
  drop: [code]
  expect:
    diff: |
      dbt_project.yml:28
      -        +column_types: {code: varchar(3)}
      seeds/rates/fees.csv:1
      -"code";rate;note
      -EUR;1.5;"a;b"
      -USD;2;"two
      +rate;note
      +1.5;"a;b"
      +2;"two

a seed is retyped:
  producers: [codes, fees]
  retype: {code: TEXT}
  expect:
    diff: |
      dbt_project.yml:28
      -        +column_types: {code: varchar(3)}
      +        +column_types: {code: text}
      +    plain:
      +      codes:
      +        +column_types:
      +          code: TEXT

unit tests of an input and a model:
  producers: [raw.visits]
  following: [counted]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/tested/unit.yml:7
      -          - {user_id: 7, referrer: user_id}
      +          - {customer_id: 7, referrer: user_id}
      models/tested/unit.yml:9
      -            "user_id": 7
      +            "customer_id": 7
      models/tested/unit.yml:11
      -      rows: [{user_id: 7, visits: 2}]
      +      rows: [{customer_id: 7, visits: 2}]
      models/tested/unit.yml:19
      -          user_id,referrer
      +          customer_id,referrer
      models/tested/unit.yml:23
      -      rows: "user_id,visits\n7,1"
      +      rows: "customer_id,visits\n7,1"
      models/tested/unit.yml:31
      -          select 7 as user_id, 'user_id' as referrer
      +          select 7 as customer_id, 'user_id' as referrer
      models/tested/unit.yml:35
      -      rows: select * from (values (7, 2)) as t(user_id, visits)
      +      rows: select * from (values (7, 2)) as t(customer_id, visits)
      tests/fixtures/nested/one_user.csv:1
      -user_id
      +customer_id
      tests/fixtures/two_visits.sql:1
      -select * from (values (7, 'a'), (7, 'b')) as t(user_id, referrer)
      +select * from (values (7, 'a'), (7, 'b')) as t(customer_id, referrer)

unit tests of an input alone:
  producers: [raw.visits]
  rename: {user_id: customer_id}
  expect:
    diff: |
      models/tested/unit.yml:7
      -          - {user_id: 7, referrer: user_id}
      +          - {customer_id: 7, referrer: user_id}
      models/tested/unit.yml:9
      -            "user_id": 7
      +            "customer_id": 7
      models/tested/unit.yml:19
      -          user_id,referrer
      +          customer_id,referrer
      models/tested/unit.yml:31
      -          select 7 as user_id, 'user_id' as referrer
      +          select 7 as customer_id, 'user_id' as referrer
      models/tested/unit.yml:40
      -      - {input: "source('raw', 'visits')", format: csv, fixture: one_user}
      +      - {input: "source('raw', 'visits')", format: csv, fixture: one_user_visits}
      tests/fixtures/nested/one_user_visits.csv:0
      +customer_id
      +7
      tests/fixtures/two_visits.sql:1
      -select * from (values (7, 'a'), (7, 'b')) as t(user_id, referrer)
      +select * from (values (7, 'a'), (7, 'b')) as t(customer_id, referrer)

unit tests of a dropped input:
  producers: [raw.visits]
  drop: [referrer]
  expect:
    diff: |
      models/tested/unit.yml:7
      -          - {user_id: 7, referrer: user_id}
      -          - referrer: mail
      -            "user_id": 7
      +          - {user_id: 7}
      +          - "user_id": 7
      models/tested/unit.yml:19
      -          user_id,referrer
      -          7,"a, b"
      +          user_id
      +          7
      models/tested/unit.yml:31
      -          select 7 as user_id, 'user_id' as referrer
      -          union all select 7, concat('a', 'b')
      +          select 7 as user_id
      +          union all select 7
      tests/fixtures/two_visits.sql:1
      -select * from (values (7, 'a'), (7, 'b')) as t(user_id, referrer)
      +select user_id from (select * from (values (7, 'a'), (7, 'b')) as t(user_id, referrer)) as fixture

semantic names stay:
  following: [measured]
  rename: {user_id: customer_id, coupon: code_used}
  expect:
    diff: |
      models/tested/semantic.yml:8
      +        expr: customer_id
      models/tested/semantic.yml:11
      -      - {name: coupon, type: categorical}
      +      - {name: coupon, type: categorical, expr: code_used}
      models/tested/semantic.yml:19
      -        expr: case when total > 0 then user_id end
      +        expr: case when total > 0 then customer_id end
      models/tested/semantic.yml:26
      -    filter: "{{ Entity('user_id') }} > 0 and user_id < 50"
      +    filter: "{{ Entity('user_id') }} > 0 and customer_id < 50"

a semantic model needs a dropped column:
  following: [measured]
  drop: [coupon]
  expect:
    holds: {sales: used_in_logic at models/tested/semantic.yml:11}

an expression in place of a name:
  producers: [events.drags]
  rename: {user_id: visitor_id}
  expect:
    diff: |
      models/sources.yml:68
      -          - name: "user_id || '-' || coupon"
      +          - name: "visitor_id || '-' || coupon"

a unit test of versions that agree:
  following: [ledger.v1, ledger.v2, ledger.v3]
  rename: {total: amount}
  expect:
    diff: |
      models/versioned/ledger.yml:29
      -      rows: [{total: 1}]
      +      rows: [{amount: 1}]

a unit test of versions that disagree:
  following: [ledger.v3]
  rename: {total: amount}
  expect:
    contain: [ledger.v3]
