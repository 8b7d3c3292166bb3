"""PostgreSQL: each clone is a set of databases on a disposable server."""
