"""Read-only access to warehouses, and disposable copies to work in."""
