"""Projects on warehouses with no sandbox. Their compiled SQL is bound; nothing is run."""
