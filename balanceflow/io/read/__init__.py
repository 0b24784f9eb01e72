"""Turns each format into a raw table, and raw tables into one typed table."""
