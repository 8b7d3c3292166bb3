"""The two forms of a change file."""
