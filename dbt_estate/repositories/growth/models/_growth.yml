version: 2

sources:
  - name: shop
    description: Built by the shop's dbt project.
    schema: analytics
    tables:
      - name: fct_orders

models:
  - name: customer_activity
    description: How often and how lately each customer has ordered. The churn model trains on it.
    config:
      meta: {owner: growth}
    columns:
      - name: customer_id
        description: The customer's account.
