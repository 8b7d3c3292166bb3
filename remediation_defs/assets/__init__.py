"""Dagster assets, ops and jobs: thin wiring over the kinds."""
