"""Reads and writes tables: files, folders, addresses and databases."""
