"""Writes each format, and puts a run's outputs in place together."""
