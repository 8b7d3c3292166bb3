version: 2

sources:
  - name: storefront
    description: Copied every night from the web shop's database.
    schema: raw
    config:
      meta: {owner: storefront}
    tables:
      - name: customers
        description: One row for each account.
        config:
          tags: [pii]
          loaded_at_field: updated_at
        columns:
          - name: id
            data_tests: [unique, not_null]
          - name: display_name
            config:
              tags: [pii]
          - name: email
            description: The address that the customer signs in with.
            config:
              tags: [pii]
            data_tests: [unique]

      - name: orders
        description: One row for each checkout.
        config:
          loaded_at_field: ordered_at
        columns:
          - name: order_id
            data_tests: [unique, not_null]
          - name: user_id  # empty for guests
            description: The customer who placed the order.
            data_tests:
              - relationships:
                  arguments:
                    to: source('storefront', 'customers')
                    field: id
          - name: order_total
            description: What the customer owes, in euros.
            data_type: double precision
          - name: coupon_code

      - name: order_items
        description: One row for each line of an order.
        columns:
          - name: order_id
            data_tests:
              - relationships:
                  arguments:
                    to: source('storefront', 'orders')
                    field: order_id
