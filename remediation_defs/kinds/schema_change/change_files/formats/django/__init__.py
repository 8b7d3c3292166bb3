"""A Django migration. It names models and fields, so the earlier ones tell what those are."""
