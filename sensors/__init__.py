"""Sensors: poll the catalog, open migrations, request runs."""
