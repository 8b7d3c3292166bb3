"""SQL scripts that belong to no DAG and no dbt project."""
