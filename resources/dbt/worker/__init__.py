"""The process that runs dbt. All use of dbt's private API is in this package."""
