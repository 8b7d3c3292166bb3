version: 2

models:
    - name: checked
      config:
          contract: {enforced: true}
      constraints:
          - type: primary_key
            columns: [user_id]
          - type: check
            expression: >-
                user_id > 0 and order_id
                  <> user_id
          - {type: check, expression: coupon <> 'coupon'}
      tests:
          - holds_for:
                expression: 'user_id > 0 or coupon = ''user_id'' or user_id < 0'
                columns: [order_id, user_id]
                since: 2020-01-01
                config: {where: "total > 0"}
          - name: totals_are_small
            test_name: holds_for
            expression: "total < 1000 \u0061nd \
              user_id > 0"
      columns:
          - name: order_id
            data_type: integer
            tests:
                - not_null: {name: early_orders, where: user_id < 5}
                - not_null: {name: late_orders, where: user_id >= 5}
                - holds_for: {expression: order_id > 0}
                - holds_for: {expression: order_id < 99}
          - name: user_id
            data_type: integer
            tests: [unique]
            constraints:
                - type: check
                  expression: '"user_id" < 100'
          - name: coupon
            data_type: varchar
          - name: total
            data_type: double  # euros

    - name: child
      constraints:
          - type: foreign_key
            columns: [user_id]
            to: ref('checked')
            to_columns: [user_id]
      columns:
          - name: user_id
            constraints:
                - type: foreign_key
                  expression: "{{ target.schema }}.checked (user_id)"
