"""Catalog write-backs that every kind can use. Each is read back, and safe to repeat."""
