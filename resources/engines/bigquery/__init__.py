"""BigQuery, which is planned from the artifacts of the project."""
