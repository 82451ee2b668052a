"""The charts. Importing this package imports matplotlib."""
