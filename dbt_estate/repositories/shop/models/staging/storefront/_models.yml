version: 2

models:
  - name: stg_customers
    description: Accounts, with tidied addresses.
    config:
      tags: [pii]
      meta: {owner: data-platform}
    columns:
      - name: customer_id
        data_tests: [unique]
      - name: email
        config:
          tags: [pii]

  - name: stg_orders
    description: Checkouts, guests' included.
    config:
      meta: {owner: data-platform}
    columns:
      - name: order_id
        data_tests: [unique]
      - name: status
        data_tests:
          - accepted_values:
              arguments:
                values: [placed, shipped, returned]

  - name: stg_order_items
    description: Order lines, with their value.
    config:
      meta: {owner: data-platform}
