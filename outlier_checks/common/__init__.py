"""Errors, arrays, value types and number formatting that every other package uses."""
