"""Turns raw columns into a Batch: parsed values, derived columns and groups."""
