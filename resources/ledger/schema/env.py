"""Alembic's entry point. The caller owns the connection and its transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="ledger_version"
)
context.run_migrations()
