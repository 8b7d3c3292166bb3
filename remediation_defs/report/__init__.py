"""Plans and receipts, written for people."""
