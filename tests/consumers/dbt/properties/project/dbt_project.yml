name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false
  require_generic_test_arguments_property: false

vars:
  buyer: user_id
  shop:
    keys: [order_id, {column: "user_id"}]

models:
  shop:
    +materialized: table
    keyed:
      +cluster_by: [user_id]  # for the whole folder
      by_project:
        +unique_key: user_id

seeds:
  shop:
    rates:
      +column_types:
        rate: double
      fees:
        +delimiter: ";"
        +column_types: {code: varchar(3)}
