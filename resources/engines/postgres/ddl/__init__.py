"""DDL for PostgreSQL, with all that depends on the table read from the database itself."""
