"""Imports GX without letting PySpark end the process.

GX imports `pyspark.sql.connect`. Where PySpark lacks its `connect` extra and `__main__` has no file, as under
`python -c`, that takes itself for a doctest and exits with code 0: a check that never ran would seem to pass.
"""

import sys
from importlib import import_module

_main = sys.modules["__main__"]
if hasattr(_main, "__file__"):
    import_module("great_expectations")
else:
    _main.__file__ = "<string>"
    try:
        import_module("great_expectations")
    finally:
        del _main.__file__
