"""What a schema change records in the catalog."""
