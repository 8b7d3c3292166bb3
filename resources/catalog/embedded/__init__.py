"""A catalog in one SQLite file, which stores and checks aspects as DataHub does."""
