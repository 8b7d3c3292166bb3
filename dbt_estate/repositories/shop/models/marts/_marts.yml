version: 2

models:
  - name: fct_orders
    description: One row for each order, with what was paid for it.
    config:
      contract: {enforced: true}
      meta: {owner: finance}
    columns:
      - name: order_id
        data_type: integer
        constraints:
          - type: not_null
        data_tests: [unique]
      - name: user_id
        description: The customer who placed the order. Empty for guests.
        data_type: integer
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_customers')
                field: customer_id
      - name: status
        data_type: text
      - name: order_total
        data_type: double precision
        constraints:
          - type: check
            expression: order_total >= 0
      - name: paid_by_card
        data_type: numeric(12, 2)
      - name: paid_by_transfer
        data_type: numeric(12, 2)
      - name: paid_by_voucher
        data_type: numeric(12, 2)
      - name: amount_paid
        data_type: numeric(12, 2)
      - name: ordered_at
        data_type: timestamp

  - name: dim_customers
    description: One row for each account, with what it has spent.
    config:
      tags: [pii]
      meta: {owner: growth}
    columns:
      - name: customer_id
        data_tests: [unique]
      - name: email
        config:
          tags: [pii]

  - name: fct_order_intake
    description: Each order as it first arrived.
    config:
      tags: [pii]
      meta: {owner: finance}
    columns:
      - name: order_id
        data_tests: [unique]

  - name: fct_daily_revenue
    description: Orders that were kept, by day.
    config:
      meta: {owner: finance}

  - name: reorder_suggestions
    description: What to buy again, and what it should cost. Purchase orders are issued from it.
    config:
      meta: {owner: purchasing}

unit_tests:
  - name: returns_do_not_count_as_spending
    model: dim_customers
    given:
      - input: ref('stg_customers')
        rows:
          - {customer_id: 1}
      - input: ref('fct_orders')
        rows:
          - {user_id: 1, status: shipped, amount_paid: 20}
          - {user_id: 1, status: returned, amount_paid: 5}
    expect:
      rows:
        - {customer_id: 1, orders_kept: 1, lifetime_value: 20}

exposures:
  - name: weekly_trading_report
    label: Weekly trading report
    type: dashboard
    url: https://bi.example.com/dashboards/weekly-trading
    owner:
      name: finance
      email: finance@example.com
    depends_on:
      - ref('fct_daily_revenue')
      - ref('dim_customers')
