"""The metadata catalog: DataHub, or an embedded store of the same aspects."""
