models:
  - name: ledger
    latest_version: 2
    columns:
      - name: order_id
      - name: user_id
        data_tests: [not_null]
      - name: coupon
    versions:
      - v: 1
        columns:
          - include: all
            exclude: [user_id]
          - name: user_id
            description: As it was at first.
            data_tests: [not_null]
      - v: 2
      - v: 3
        columns:
          - include: [user_id, coupon]

unit_tests:
  - name: every_version_keeps_totals
    model: ledger
    given:
      - input: source('raw', 'orders')
        rows: [{total: 1}]
    expect:
      rows: [{total: 1}]
