"""Repairs to what names a column outside SQL: YAML, config, seeds and fixtures."""
