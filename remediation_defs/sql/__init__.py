"""Binding and repairing plain SQL text. Knows nothing of dbt or of files."""
