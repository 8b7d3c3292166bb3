"""Schema changes: renames, retypes and drops."""
