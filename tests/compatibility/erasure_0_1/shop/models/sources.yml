sources:
  - name: raw
    tables:
      - name: customers
      - name: orders
      - name: visits
      - name: scans
        config: {tags: [pii]}
      - name: order_lines
        columns:
          - name: order_id
            data_tests:
              - relationships:
                  arguments: {to: "source('raw', 'orders')", field: id}
