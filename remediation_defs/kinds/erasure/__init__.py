"""Erasure: find a subject, compile a script that removes it, and search for what is left."""
