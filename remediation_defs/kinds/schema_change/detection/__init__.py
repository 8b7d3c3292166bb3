"""Noticing schema changes that nobody declared. `tick.py` is where it starts."""
