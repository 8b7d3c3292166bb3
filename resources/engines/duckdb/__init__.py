"""DuckDB: the warehouse is a set of files, and each clone a folder of copies."""
