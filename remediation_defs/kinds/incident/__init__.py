"""Incidents: undo what bad data set in motion, through granted compensating controls."""
