"""The record of migrations, plans, approvals and receipts."""
