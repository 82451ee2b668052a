"""Flags of all rules -> one table of findings, each with a plain sentence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Ints, parallel_map, shares
from outlier_checks.engine import figures
from outlier_checks.engine.flags import Flags
from outlier_checks.engine.phrases import in_words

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
_NO_FINDINGS = SCHEMA.to_frame()
_LONGEST_QUOTE = 60
_UNREPAIRABLE = "; it cannot be repaired, so it is quarantined"


def assemble(found: Sequence[Flags]) -> pl.DataFrame:
    """Sorted by row, then in the order of the rules. All rules go through each step together."""
    if not found:
        return _NO_FINDINGS.clone()
    stack = _Stack(found)
    order = np.argsort(stack.rows, kind="stable")
    return pl.concat(parallel_map(stack.findings, [order[share] for share in shares(len(order))], len(order)))


class _Stack:
    """The flags of all rules, end to end."""

    def __init__(self, found: Sequence[Flags]) -> None:
        sizes = [len(flags.rows) for flags in found]
        self.rows = np.concatenate([flags.rows for flags in found])
        self._owner = np.repeat(np.arange(len(found), dtype=np.uint32), sizes)
        self._origins = np.array([float(flags.measure.unit.origin) for flags in found])
        self._names = pl.DataFrame(
            {
                "rule": [flags.rule.name for flags in found],
                "column": [flags.measure.name for flags in found],
                "action": [flags.rule.action for flags in found],
            }
        )
        fields = {
            "value": "values",
            "lower": "lower",
            "upper": "upper",
            "score": "score",
            "severity": "severity",
        }
        self._figures = {
            name: np.concatenate([getattr(flags, field) for flags in found]) for name, field in fields.items()
        }

        phrases = in_words([flags.wording for flags in found])
        firsts = np.cumsum([0, *(len(each.table) for each in phrases[:-1])])
        self._phrases = pl.concat([each.table for each in phrases], rechunk=True)
        self._phrase = np.concatenate(
            [each.index + first for each, first in zip(phrases, firsts, strict=True)]
        )

        parts = defaultdict(list)
        for flags, start in zip(found, np.cumsum([0, *sizes[:-1]]), strict=True):
            for name, at, values in _rarities(flags):
                parts[name].append((start + at, values))
        self._rarities = {name: self._spread(each) for name, each in parts.items()}

    def _spread(self, parts: list[tuple[Ints, pl.Series]]) -> tuple[pl.Series, np.ndarray]:
        """The values, after a null, and which of them each flag takes."""
        positions = np.concatenate([at for at, _ in parts])
        sources = np.zeros(len(self.rows), np.uint32)
        sources[positions] = np.arange(1, len(positions) + 1)
        return pl.concat([parts[0][1].clear(1), *(values for _, values in parts)], rechunk=True), sources

    def findings(self, order: Ints) -> pl.DataFrame:
        owner = self._owner.take(order)
        numbers = {name: values.take(order) for name, values in self._figures.items()}
        shown = _shown(numbers["value"], numbers["lower"], numbers["upper"])
        if self._origins.any():
            numbers |= {name: numbers[name] + self._origins.take(owner) for name in ("lower", "upper")}
        frame = pl.DataFrame(
            [
                pl.Series("row", self.rows.take(order)),
                *(pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()),
                *self._names[owner],
                *self._phrases[self._phrase.take(order)],
                shown.alias("shown"),
                *(
                    values.gather(sources.take(order)).alias(name)
                    for name, (values, sources) in self._rarities.items()
                ),
            ]
        )
        present = set(frame.columns)
        value = pl.coalesce("quoted", "shown") if "quoted" in present else pl.col("shown")
        remarks = [pl.col(name).fill_null("") for name in ("remark", "unrepaired") if name in present]
        computed = {name: pl.lit(None, dtype) for name, dtype in SCHEMA.items() if name not in present}
        computed["reason"] = pl.concat_str("column", pl.lit(" "), value, "tail", *remarks)
        if "exact" in present:
            computed["value"] = pl.coalesce("exact", "value")
        if "unrepaired" in present:
            computed["action"] = (
                pl.when(pl.col("unrepaired").is_null()).then("action").otherwise(pl.lit("quarantine"))
            )
        return frame.select_seq(computed[name].alias(name) if name in computed else name for name in SCHEMA)


def _shown(value: Floats, lower: Floats, upper: Floats) -> pl.Series:
    """Rounded, unless that would make "66 is above 66"."""
    rounded = figures.round_number(value)
    crosses = ((rounded <= upper) != (value <= upper)) | ((rounded >= lower) != (value >= lower))
    return figures.number_text(np.where(crosses, value, rounded))


def _rarities(flags: Flags) -> Iterator[tuple[str, Ints, pl.Series]]:
    """What only some findings have: its name, their positions among the flags, and its values."""
    measure, everywhere = flags.measure, np.arange(len(flags.rows))
    if not measure.unit.is_plain:
        exact = measure.unit.text(flags.values)
        if measure.exact is not None:
            exact = measure.exact.gather(flags.rows).cast(pl.String).str.strip_suffix(".0")
            yield "exact", everywhere, exact.cast(pl.Float64)
        yield "original", everywhere, exact
        yield "quoted", everywhere, exact
    if measure.unreadable is not None and len(at := np.flatnonzero(np.isnan(flags.values))):
        text = measure.unreadable.gather(flags.rows[at])
        yield "original", at, text
        yield "quoted", at, "'" + text.str.head(_LONGEST_QUOTE).str.replace_all(r"\p{Cc}", " ") + "'"
    if causes := flags.causes:
        yield "cause", causes.at, causes.name
        yield "remark", causes.at, causes.remark
        yield (
            "suggested",
            causes.at,
            pl.Series(causes.suggested + float(measure.unit.origin), nan_to_null=True),
        )
    if (new := flags.replacement) is not None and flags.rule.action != "blank":
        yield (
            "replacement",
            everywhere,
            new.dt.to_string("polars") if new.dtype == pl.Duration else new.cast(pl.String),
        )
        if len(at := new.is_null().arg_true().to_numpy()):
            yield "unrepaired", at, pl.repeat(_UNREPAIRABLE, len(at), eager=True)
