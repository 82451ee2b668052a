"""The charts, drawn with matplotlib. Only `catalog` can be imported without loading it."""
