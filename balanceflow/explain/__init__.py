"""Traces a row back to where it came from."""
