"""dbt projects, read and run by a worker process."""
