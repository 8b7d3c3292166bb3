version: 2

sources:
  - name: billing
    description: Exported by the payment provider.
    schema: raw
    config:
      meta: {owner: finance}
    tables:
      - name: payments
        description: One row for each payment. An order may have several.
        columns:
          - name: order_id
            data_tests:
              - relationships:
                  arguments:
                    to: source('storefront', 'orders')
                    field: order_id
          - name: payment_method
            description: How the customer paid.
            data_tests: [not_null]

models:
  - name: stg_payments
    description: Payments, in euros.
    config:
      meta: {owner: finance}
    columns:
      - name: payment_id
        data_tests: [unique]
