"""Methods that score several columns together."""
