"""Gives new rows the treatment that a run gave its test rows."""
