"""Purchasing: a job that orders stock from the price feed, and the service that takes orders."""
