import polars as pl

from outlier_checks.config.reading import ReadOptions
from outlier_checks.notation import Notation

BAD = "unreadable"


def notation(hint=None, **options):
    return Notation(ReadOptions(**options), decimal_hint=hint)


def read(cells, expect=None, using=None, name="^x$"):
    """The values of a column, with BAD for each unreadable cell."""
    values, unreadable = (using or notation()).parse(pl.Series(name, cells, pl.String), expect)
    flags = [False] * len(cells) if unreadable is None else unreadable.to_list()
    assert unreadable is None or (unreadable.any() and not unreadable.has_nulls())
    assert all(value is None for value, flag in zip(values, flags, strict=True) if flag)
    return [BAD if flag else value for value, flag in zip(values, flags, strict=True)]


def rewritten(cells, values, expect=None, **options):
    """How the column of `cells` writes `values`, and its resolution."""
    using = notation(**options)
    read(cells, expect, using)
    return using.format(pl.Series("^x$", values)).to_list(), using.resolution("^x$")
