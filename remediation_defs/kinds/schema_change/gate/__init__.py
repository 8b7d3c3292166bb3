"""Review of a schema change's patches, and the gate that holds the producer back until then."""
