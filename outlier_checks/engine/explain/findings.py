"""Flags of all rules -> one table of findings, each with a plain sentence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, Ints, blocks, map_by_key, side_by_side
from outlier_checks.common.number_format import number_pieces
from outlier_checks.engine.explain.causes import add_causes
from outlier_checks.engine.explain.flags import Flags, Messages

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
        "suggested_text": pl.String,
        "original": pl.String,  # the value where a float cannot show it: text, a time, a huge integer
        "replacement": pl.String,
        "decision": pl.String,
    }
)
_NO_FINDINGS = SCHEMA.to_frame()
_FIGURES = ("value", "lower", "upper", "score", "severity")
_WORDED_AT_ONCE = 1 << 16  # so that the pieces of one block's sentences make room for the next
_LONGEST_QUOTE = 60
_UNREPAIRABLE = {
    "clip": "; it cannot be repaired, so it is quarantined",
    "interpolate": "; it is not in a short gap between good values (see max_gap), so it is quarantined",
}


def assemble(found: Sequence[Flags]) -> pl.DataFrame:
    """Sorted by row, then in the order of the rules. All rules go through each step together."""
    if not found:
        return _NO_FINDINGS.clone()
    count = sum(len(flags.rows) for flags in found)
    add_causes(found)
    stack, messages = side_by_side(count, lambda: _AllFlags(found), lambda: _all_messages(found))
    wordings = [partial(stack.reasons, block, messages) for block in blocks(count, _WORDED_AT_ONCE)]
    columns, *reasons = side_by_side(count, partial(stack.columns, messages), *wordings)
    columns["reason"] = pl.concat(reasons, rechunk=True)
    nothing = {dtype: pl.Series(dtype=dtype).clear(count) for dtype in set(SCHEMA.values())}
    return pl.DataFrame(
        {name: columns[name] if name in columns else nothing[dtype] for name, dtype in SCHEMA.items()}
    )


def _all_messages(found: Sequence[Flags]) -> Messages:
    messages = map_by_key([flags.wording for flags in found], type, lambda kind, alike: kind.in_words(alike))
    firsts = np.cumsum([0, *(len(each.table) for each in messages[:-1])])
    index = np.concatenate([each.index + first for each, first in zip(messages, firsts, strict=True)])
    return Messages(pl.concat([each.table for each in messages], rechunk=True), index.astype(np.uint32))


class _AllFlags:
    """The flags of all rules, end to end."""

    def __init__(self, found: Sequence[Flags]) -> None:
        sizes = [len(flags.rows) for flags in found]
        self._found = found
        self._rows = np.concatenate([flags.rows for flags in found])
        self._order = np.argsort(self._rows, kind="stable")
        self._owner = np.repeat(np.arange(len(found), dtype=np.uint32), sizes).take(self._order)
        self._column_names = pl.Series([flags.measure.name for flags in found])
        self._compared = [self._joined(field) for field in ("values", "lower", "upper")]

        parts = defaultdict(list)
        for flags, start in zip(found, np.cumsum([0, *sizes[:-1]]), strict=True):
            for name, at, values in _optional_columns(flags):
                parts[name].append((start + at, values))
        self._optional_columns = {name: self._among_nulls(each) for name, each in parts.items()}

    def _joined(self, field: str) -> Floats:
        return np.concatenate([getattr(flags, field) for flags in self._found])

    def _among_nulls(self, parts: list[tuple[Ints, pl.Series]]) -> pl.Series:
        positions = np.concatenate([at for at, _ in parts])
        sources = np.zeros(len(self._rows), np.uint32)
        sources[positions] = np.arange(1, len(positions) + 1)
        values = pl.concat([parts[0][1].clear(1), *(values for _, values in parts)], rechunk=True)
        return values[sources.take(self._order)]

    def columns(self, messages: Messages) -> dict[str, pl.Series]:
        """Those that hold anything, but for the reason."""
        figures = np.empty((len(_FIGURES), len(self._rows)))  # at once, so that NumPy asks for huge pages
        for out, each in zip(figures, [*self._compared, *map(self._joined, _FIGURES[3:])], strict=True):
            each.take(self._order, out=out, mode="clip")
        if (origins := np.array([float(flags.measure.unit.origin) for flags in self._found])).any():
            figures[1:3] += origins.take(self._owner)
        columns = {
            name: pl.Series(each, nan_to_null=True) for name, each in zip(_FIGURES, figures, strict=True)
        }
        columns |= self._optional_columns
        columns["row"] = pl.Series(self._rows.take(self._order))
        columns["column"] = columns["rule"] = self._column_names[self._owner]
        if not (rules := pl.Series([flags.rule.name for flags in self._found])).equals(self._column_names):
            columns["rule"] = rules[self._owner]
        columns["action"] = pl.Series([flags.rule.action for flags in self._found])[self._owner]
        if messages.table["group"].count():
            columns["group"] = messages.table["group"][messages.index.take(self._order)]
        if "exact" in columns:
            columns["value"] = columns["exact"].fill_null(columns["value"])
        if "unrepaired" in columns:
            columns["action"] = columns["action"].zip_with(
                columns["unrepaired"].is_null(), pl.Series(["quarantine"])
            )
        return columns

    def reasons(self, block: slice, messages: Messages) -> pl.Series:
        order = self._order[block]
        shown = _shown(*(each.take(order) for each in self._compared))
        words = shown | {name: each[block] for name, each in self._optional_columns.items()}
        words["column"] = self._column_names[self._owner[block]]
        words["tail"] = messages.table["tail"][messages.index.take(order)]
        value = [pl.coalesce("quoted", pl.concat_str(*shown))] if "quoted" in words else list(shown)
        remarks = [pl.col(name).fill_null("") for name in ("remark", "unrepaired") if name in words]
        reason = pl.concat_str("column", pl.lit(" "), *value, "tail", *remarks)
        return pl.DataFrame(words).select_seq(reason).to_series()


def _shown(value: Floats, lower: Floats, upper: Floats) -> dict[str, pl.Series]:
    """Rounded, unless that would make "66 is above 66"."""
    rounded = rounding.round_number(value)
    crosses = ((rounded <= upper) != (value <= upper)) | ((rounded >= lower) != (value >= lower))
    return number_pieces(np.where(crosses, value, rounded))


def _optional_columns(flags: Flags) -> Iterator[tuple[str, Ints, pl.Series]]:
    """What only some findings have: its name, their positions among the flags, and its values."""
    measure = flags.measure
    if not measure.unit.is_plain:
        exact, everywhere = measure.unit.text(flags.values), np.arange(len(flags.rows))
        if measure.exact is not None:
            exact = measure.exact.gather(flags.rows).cast(pl.String).str.strip_suffix(".0")
            yield "exact", everywhere, exact.cast(pl.Float64)
        yield "original", everywhere, exact
        yield "quoted", everywhere, exact
    if (measure.words or measure.unreadable is not None) and len(
        at := np.flatnonzero(np.isnan(flags.values))
    ):
        rows, words = flags.rows[at], measure.words
        text = words.text.gather(words.codes[rows]) if words else measure.unreadable.gather(rows)  # type: ignore[union-attr]
        yield "original", at, text
        yield "quoted", at, "'" + text.str.head(_LONGEST_QUOTE).str.replace_all(r"\p{Cc}", " ") + "'"
    if causes := flags.causes:
        yield "cause", causes.at, causes.name
        yield "remark", causes.at, causes.remark
        if causes.suggested_text is not None:
            yield "suggested_text", causes.at, causes.suggested_text
        yield (
            "suggested",
            causes.at,
            pl.Series(causes.suggested + float(measure.unit.origin), nan_to_null=True),
        )
    if (new := flags.replacement) is not None and flags.rule.action != "blank":
        yield (
            "replacement",
            np.arange(len(flags.rows)),
            new.dt.to_string("polars") if new.dtype == pl.Duration else new.cast(pl.String),
        )
        if len(at := flags.unrepaired):
            yield "unrepaired", at, pl.repeat(_UNREPAIRABLE[flags.rule.action], len(at), eager=True)
