"""The method `relation`: predicts a column from a few others with a readable formula."""
