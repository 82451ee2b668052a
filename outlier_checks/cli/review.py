"""The commands explain, review, decide and release."""
