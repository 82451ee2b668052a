"""Batch checks: compare a whole batch, or one segment of it, with earlier batches, and raise incidents."""
