"""The HTTP routes, with a Flask blueprint for each API."""
