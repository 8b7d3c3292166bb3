"""Outside systems, as plain classes."""
