name: shop
version: "1.0.0"
profile: shop

flags:
  send_anonymous_usage_stats: false

vars:
  payment_methods: [card, transfer, voucher]

models:
  shop:
    staging:
      +materialized: view
    marts:
      +materialized: table
