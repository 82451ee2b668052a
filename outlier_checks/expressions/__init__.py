"""The SQL expressions of `derive` and `where`. Each looks at one row, and none runs code."""
