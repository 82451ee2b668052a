"""Flags of all rules -> one table of findings, each with a plain sentence."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Ints
from outlier_checks.engine import figures
from outlier_checks.engine.flags import Flags

SCHEMA = pl.Schema(
    {
        "row": pl.Int64,
        "rule": pl.String,
        "column": pl.String,
        "value": pl.Float64,  # timestamps in seconds since 1970, durations in seconds
        "lower": pl.Float64,
        "upper": pl.Float64,
        "score": pl.Float64,
        "group": pl.String,
        "action": pl.String,
        "reason": pl.String,
        "severity": pl.Float64,
        "cause": pl.String,
        "suggested": pl.Float64,
        "original": pl.String,  # the value where a float cannot show it: text, a time, a huge integer
        "replacement": pl.String,
        "decision": pl.String,
    }
)
_LONGEST_QUOTE = 60
_UNREPAIRABLE = "; it cannot be repaired, so it is quarantined"

_Sparse = list[tuple[Ints, pl.Series]]
"""Text for a few of the findings, by their positions."""


def assemble(found: Sequence[Flags]) -> pl.DataFrame:
    """Sorted by row, then in the order of the rules. All rules go through each step together."""
    if not found:
        return SCHEMA.to_frame()
    rows = np.concatenate([flags.rows for flags in found])
    order = np.argsort(rows, kind="stable")
    sizes = [len(flags.rows) for flags in found]
    starts, owner = (
        np.cumsum([0, *sizes[:-1]]),
        np.repeat(np.arange(len(found), dtype=np.uint32), sizes).take(order),
    )

    def column(name: str) -> Floats:
        return np.concatenate([getattr(flags, name) for flags in found]).take(order)

    def spread(sparse: _Sparse) -> pl.Expr:
        if not sparse:
            return pl.lit(None, pl.String)
        source = np.zeros(len(rows), np.uint32)
        positions = np.concatenate([at for at, _ in sparse])
        source[positions] = np.arange(1, len(positions) + 1)
        return pl.lit(
            pl.concat([pl.Series([None], dtype=pl.String), *(text for _, text in sparse)]).gather(
                source.take(order)
            )
        )

    value, lower, upper, score = column("values"), column("lower"), column("upper"), column("score")
    shown = _shown(value, lower, upper)
    extras = _Extras(found, starts, len(rows))
    suggested = extras.suggested.take(order) if extras.causes else None
    if any(flags.measure.unit.origin for flags in found):
        origins = np.array([float(flags.measure.unit.origin) for flags in found]).take(owner)
        value, lower, upper = value + origins, lower + origins, upper + origins
    phrase_starts = np.cumsum([0, *(len(flags.phrases) for flags in found[:-1])])
    phrases = pl.concat([flags.phrases for flags in found], rechunk=True)[
        column("phrase") + phrase_starts.take(owner)
    ]
    names = pl.DataFrame(
        {
            "rule": [flags.rule.name for flags in found],
            "column": [flags.measure.name for flags in found],
            "action": [flags.rule.action for flags in found],
        }
    )[owner]
    severity = score if all(flags.severity is flags.score for flags in found) else column("severity")
    numbers = {
        "row": rows.take(order),
        "value": value,
        "lower": lower,
        "upper": upper,
        "score": score,
        "severity": severity,
    }
    frame = pl.DataFrame(numbers, nan_to_null=True).hstack([*names, *phrases, shown.alias("shown")])

    words = [
        pl.col("column"),
        pl.lit(" "),
        pl.coalesce(spread(extras.quoted), "shown") if extras.quoted else pl.col("shown"),
        pl.col("tail"),
    ]
    words += [spread(sparse).fill_null("") for sparse in (extras.remarks, extras.unrepaired) if sparse]
    computed = {
        "reason": pl.concat_str(words),
        "action": pl.when(spread(extras.unrepaired).is_null()).then("action").otherwise(pl.lit("quarantine"))
        if extras.unrepaired
        else pl.col("action"),
        "cause": spread(extras.causes),
        "suggested": pl.lit(None, pl.Float64)
        if suggested is None
        else pl.lit(pl.Series(suggested, nan_to_null=True)),
        "original": spread(extras.originals),
        "replacement": spread(extras.replacements),
        "decision": pl.lit(None, pl.String),
    }
    return frame.select(computed[name].alias(name) if name in computed else name for name in SCHEMA)


def _shown(value: Floats, lower: Floats, upper: Floats) -> pl.Series:
    """Rounded, unless that would make "66 is above 66"."""
    rounded = figures.round_number(value)
    return figures.number_text(
        np.where(
            (rounded <= upper) == (value <= upper),
            np.where((rounded >= lower) == (value >= lower), rounded, value),
            value,
        )
    )


class _Extras:
    """What only some findings have."""

    def __init__(self, found: Sequence[Flags], starts: Ints, total: int) -> None:
        self.originals: _Sparse = []
        self.quoted: _Sparse = []
        self.causes: _Sparse = []
        self.remarks: _Sparse = []
        self.replacements: _Sparse = []
        self.unrepaired: _Sparse = []
        self.suggested = np.full(total if any(flags.causes for flags in found) else 0, np.nan)
        for flags, start in zip(found, starts, strict=True):
            self._add_originals(flags, start)
            if flags.causes:
                at = start + flags.causes.at
                self.causes.append((at, flags.causes.name))
                self.remarks.append((at, flags.causes.remark))
                self.suggested[at] = flags.causes.suggested + float(flags.measure.unit.origin)
            if flags.replacement is not None:
                replacement = flags.replacement
                text = (
                    replacement.dt.to_string("polars" if replacement.dtype == pl.Duration else "iso")
                    if replacement.dtype.is_temporal()
                    else replacement.cast(pl.String)
                )
                self.replacements.append((start + np.arange(len(text)), text))
                if flags.rule.action != "blank" and len(at := replacement.is_null().arg_true().to_numpy()):
                    self.unrepaired.append((start + at, pl.repeat(_UNREPAIRABLE, len(at), eager=True)))

    def _add_originals(self, flags: Flags, start: int) -> None:
        measure = flags.measure
        if not measure.unit.is_plain:
            exact = (start + np.arange(len(flags.rows)), measure.unit.text(flags.values))
            self.originals.append(exact)
            self.quoted.append(exact)
        if measure.unreadable is not None and len(at := np.flatnonzero(np.isnan(flags.values))):
            text = measure.unreadable.gather(flags.rows[at])
            self.originals.append((start + at, text))
            self.quoted.append(
                (start + at, "'" + text.str.head(_LONGEST_QUOTE).str.replace_all(r"\p{Cc}", " ") + "'")
            )
