"""Runs the migrations inside the transaction that opening the catalog began."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
