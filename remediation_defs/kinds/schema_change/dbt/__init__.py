"""Repairing dbt projects."""
