"""Reads and writes Parquet."""
