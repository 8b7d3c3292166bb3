"""DDL for DuckDB, where indexes and constraints stand in the way of ALTER TABLE."""
