name: growth
version: "1.0.0"
profile: growth

flags:
  send_anonymous_usage_stats: false

models:
  growth:
    +materialized: table
