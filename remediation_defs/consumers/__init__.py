"""The tools whose code reads tables, one folder for each."""
