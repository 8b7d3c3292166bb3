"""PostgreSQL: each world is a set of databases on a disposable server."""
