"""Remediation Graph: from a data change to verified repairs, an approval and receipts."""
