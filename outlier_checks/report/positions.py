"""Counts flagged rows by column and by where in the batch they are."""

import polars as pl

_MOST_STRETCHES = 64
_SCHEMA = {"rule": pl.String, "column": pl.String, "stretch": pl.Int64, "rows": pl.Int64}


class Positions:
    """A stretch is `width` consecutive rows. The width doubles as the batch grows."""

    def __init__(self, columns: list[str]) -> None:
        """`columns` has those of every rule."""
        self._shares_columns = len(set(columns)) < len(columns)
        self.end, self.width = 0, 1
        self.counts = pl.DataFrame(schema=_SCHEMA)  # a null rule stands for any rule

    def add(self, findings: pl.DataFrame, first_row: int, rows: int) -> None:
        self._reach(first_row + rows)
        if findings.is_empty():
            return
        placed = findings.select("rule", "column", "row", stretch=(pl.col("row") + first_row) // self.width)
        own = overall = placed.group_by("rule", "column", "stretch").len("rows")
        if self._shares_columns:
            overall = placed.unique(["row", "column"]).group_by("column", "stretch").len("rows")
        overall = overall.with_columns(rule=pl.lit(None, pl.String))
        self._include(*(each.select(*_SCHEMA).cast({"rows": pl.Int64}) for each in (own, overall)))

    def merge(self, other: "Positions") -> None:
        self._reach(other.end)
        self._include(other.counts.with_columns(pl.col("stretch") // (self.width // other.width)))

    def of(self, rule: str | None) -> pl.DataFrame:
        return self.counts.filter(pl.col("rule").eq_missing(pl.lit(rule, pl.String)))

    def by_column(self, rule: str | None) -> dict[str, int]:
        """The most flagged first."""
        totals = self.of(rule).group_by("column").agg(pl.col("rows").sum())
        return dict(totals.sort("rows", "column", descending=[True, False]).iter_rows())

    def _reach(self, end: int) -> None:
        self.end, before = max(self.end, end), self.width
        while self.end > self.width * _MOST_STRETCHES:
            self.width *= 2
        if self.width > before:
            self.counts = self.counts.with_columns(pl.col("stretch") // (self.width // before))
            self._include()

    def _include(self, *more: pl.DataFrame) -> None:
        self.counts = pl.concat([self.counts, *more]).group_by("rule", "column", "stretch").sum()
