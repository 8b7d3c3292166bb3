version: 2

sources:
  - name: suppliers
    schema: raw
    config:
      meta: {owner: purchasing}
    tables:
      - name: price_feed
        description: What suppliers charge, as they quote it each day.
        columns:
          - name: unit_cost
            description: Euros for one unit.
            data_tests: [not_null]

models:
  - name: stg_prices
    description: The newest quote for each product.
    config:
      meta: {owner: purchasing}
