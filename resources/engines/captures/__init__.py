"""Query results from any engine, kept in DuckDB and compared there."""
