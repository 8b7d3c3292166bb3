# Remediation Graph. Tokens and passwords do not go here: they come from the environment.
version: 1
repositories:
  - name: shop
    location: /srv/example/shop
    dbt:
      - {}
erasure: {anchor: raw.customers.email, identifiers: [phone]}
