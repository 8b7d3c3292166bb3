"""Consumers that only the catalog knows, so that there is no code to read."""
