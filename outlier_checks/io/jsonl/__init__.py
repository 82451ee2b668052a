"""Reads and writes JSON Lines."""
