"""The repair loop, and what every kind of consumer shares."""
