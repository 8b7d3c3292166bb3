"""The changes that can be made to a table, one file for each."""
