import polars as pl

from outlier_checks.common.read_options import ReadOptions
from outlier_checks.parsing.parser import TextParser

BAD = "unreadable"


def parser(hint=None, **options):
    return TextParser(ReadOptions(**options), decimal_hint=hint)


def read(cells, expect=None, using=None, name="^x$"):
    """The values of a column, with BAD for each unreadable cell."""
    values, unreadable = (using or parser()).parse(pl.Series(name, cells, pl.String), expect)
    flags = [False] * len(cells) if unreadable is None else unreadable.to_list()
    assert unreadable is None or (unreadable.any() and not unreadable.has_nulls())
    assert all(value is None for value, flag in zip(values, flags, strict=True) if flag)
    return [BAD if flag else value for value, flag in zip(values, flags, strict=True)]


def rewritten(cells, values, expect=None, **options):
    """How the column of `cells` writes `values`, and its resolution."""
    using = parser(**options)
    read(cells, expect, using)
    return using.format(pl.Series(values).alias("^x$")).to_list(), using.resolution("^x$")
