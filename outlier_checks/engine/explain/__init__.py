"""Turns flagged values into findings, each with a reason and a likely cause."""
