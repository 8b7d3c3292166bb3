"""Compensating controls over HTTP: the URL rules, the wire format and the client."""
