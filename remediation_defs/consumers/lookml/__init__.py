"""LookML views, explores and datagroups. Field names never change."""
