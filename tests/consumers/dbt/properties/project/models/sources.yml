version: 2
# Größe: 注文 🧾
sources:
  - name: raw
    config:
      loaded_at_field: loaded_at
      freshness:
        warn_after: {count: 1, period: day}
        filter: "loaded_at > date '2020-01-01' and 'loaded_at' <> ''"
    tables:
      - name: orders
        description: user_id is the buyer.
        config:
          event_time: loaded_at
        columns:
          - name: order_id
            data_tests: [unique]

          - name: USER_ID  # empty for guests
            data_type: integer
            data_tests:
              - not_null

          # Set at the till.
          - name: "coupon"
            description: |
              A code.

              Upper case.
            data_tests:
              - accepted_values: {values: [A, B]}

          - {name: total, data_type: double}

      - name: users
        identifier: 'users'
        columns: [{name: user_id}, {name: '"Full Name"', tests: [not_null]}]
      - name: visits
        config:
          loaded_at_query: >
            select max(seen_at)
            from {{ this }} where seen_at::date > '2020-01-01' -- seen_at is UTC
        columns:
          - name: Page Name
            quote: true

  - name: events
    schema: raw
    tables:
      - name: clicks
        columns: &event_columns
          - &visitor
            name: user_id  # the visitor
            data_tests: [not_null]
          - name: coupon
      - name: taps
        columns: *event_columns  # the same shape
      - name: swipes
        columns:
          - *visitor
          - {name: coupon}
      - name: scrolls
        columns:
          - <<: *visitor
            description: Who scrolled.
      - name: drags
        columns:
          - name: "user_id || '-' || coupon"
            data_tests: [unique]
