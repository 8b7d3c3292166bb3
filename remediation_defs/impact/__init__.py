"""What the catalog says a change reaches."""
