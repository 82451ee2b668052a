"""Reads and writes Excel workbooks."""
