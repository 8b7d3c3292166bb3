"""The demo estate: a small shop, with its repositories and its warehouse."""
