snapshots:
  - name: history
    relation: source('raw', 'orders')
    config:
      unique_key: "order_id || '-' || user_id"
      strategy: check
      check_cols: [user_id, total]
