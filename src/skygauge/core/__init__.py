"""Errors, array types, the record and I/O helpers that every package uses."""
