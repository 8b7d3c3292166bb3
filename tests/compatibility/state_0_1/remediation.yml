# Remediation Graph. Tokens and passwords do not go here: they come from the environment.
version: 1
repositories:
  - name: shop
    location: /srv/example/shop
    dbt:
      - {}
catalog:
  backend: embedded
approvals:
  allowed_signers: allowed_signers
erasure:
  anchor: raw.people.email
incidents:
  grants:
    - target_urn: urn:li:dataJob:(urn:li:dataFlow:(airflow,buying,PROD),order)
      entity_type: DATA_JOB
      business_action: ISSUE_PO
      endpoint: http://127.0.0.1:36131/controls
  backoff_seconds: 0.0
  timeout_seconds: 300.0
  batch_seconds: 300.0
