"""Sketches of charts -> matplotlib figures and SVG. It knows nothing of rules or tables."""
