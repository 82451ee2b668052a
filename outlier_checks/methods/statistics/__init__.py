"""Exact statistics, computed for many groups or windows at once."""
