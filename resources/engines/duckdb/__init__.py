"""DuckDB: the warehouse is a set of files, and each world a folder of copies."""
