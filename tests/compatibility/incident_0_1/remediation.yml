# Remediation Graph. Tokens and passwords do not go here: they come from the environment.
version: 1
incidents:
  grants:
    - target_urn: urn:li:dataJob:(urn:li:dataFlow:(airflow,buying,PROD),order)
      entity_type: DATA_JOB
      business_action: ISSUE_PO
      endpoint: https://orders.example.com/controls
  backoff_seconds: 0.0
  timeout_seconds: 300.0
  batch_seconds: 300.0
