"""A Rails migration: what its `up` or `change` method does."""
