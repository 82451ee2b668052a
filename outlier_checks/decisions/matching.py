"""Finds the ledger entries that apply to each row. Runs, the review and releases all use this."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from outlier_checks.config.config import Config
from outlier_checks.decisions.entries import RELEASES, in_force
from outlier_checks.decisions.identity import CELL_BITS, SEPARATOR, IdentifiedRows

_PAIR = ["row", "id"]


class Matches(NamedTuple):
    pairs: pl.DataFrame  # `row` and `id` of every entry that fits the row, even if undone or overruled
    covered: pl.DataFrame  # `row`, `rule` and `inputs` of the findings that are decided
    latest: pl.DataFrame  # for each `row`, the decision that counts
    releases: pl.DataFrame  # the release entries in force for each `row`, with `is_identical`


def match(
    identified: IdentifiedRows,
    entries: pl.DataFrame,
    dependencies: pl.DataFrame,
    findings: pl.DataFrame,
    repeated_keys: Callable[[], pl.Series],
) -> Matches:
    """Pairs rows with their entries. `repeated_keys` reads the whole batch, so it is seldom called."""
    entries = entries.drop("row")
    pairs, other_notation = same_rows(identified, entries)
    holding = _unchanged_findings(identified, pairs, other_notation, entries, dependencies, findings)
    releases = pairs.join(in_force(entries, RELEASES), on="id")
    # A row whose cells have changed is the same row only if its key was unique then, and is now.
    applying = pl.concat([holding[_PAIR], releases[_PAIR]])
    if len(pairs.filter(~pl.col("is_identical")).join(applying, on=_PAIR)):
        shared = identified.rows.filter(pl.col("key").is_in(repeated_keys().implode()))["row"]
        pairs = pairs.filter(pl.col("is_identical") | ~pl.col("row").is_in(shared.implode()))
        holding, releases = (each.join(pairs, on=_PAIR, how="semi") for each in (holding, releases))
    valid = holding.join(_not_overruled(pairs, entries), on=_PAIR, how="semi")
    is_latest = pl.col("id") == pl.col("id").max().over("row")
    return Matches(
        pairs=pl.concat([holding[_PAIR], releases[_PAIR]]).unique(),
        covered=valid.filter(is_latest | pl.col("approved")).select("row", "rule", "inputs").unique(),
        latest=valid.group_by("row").agg(pl.col("id").max()).join(entries, on="id").sort("row"),
        releases=releases.sort(_PAIR),
    )


def same_rows(identified: IdentifiedRows, entries: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`row`, `id` and `is_identical` for each entry with all of a row's cells, or its key and enough cells.

    Also returns `row`, `id` and `own` for the cells that are now in another notation, such as another unit.
    """
    rows = identified.rows
    identical = pl.concat(
        rows.select("row", *same).join(entries.select("id", *same), on=same)[_PAIR]
        for same in (["content", "copy"], ["literal", "copy"])
    ).unique()
    keyed = rows.select("row", "key").filter(pl.col("key").is_unique())
    keyed = keyed.join(entries.select("id", "key"), on="key")[_PAIR]
    other_notation = identified.notation.clear().select("row", id="row", own="column")
    if len(identified.notation):
        then = _items(pl.concat([identical, keyed]).unique(), entries, "notation")
        other_notation = (
            identified.with_own_names(then)
            .join(identified.notation, left_on=["row", "own"], right_on=["row", "column"])
            .filter(pl.col("value") != pl.col("value_right"))
            .select(*_PAIR, "own")
        )
        identical = identical.join(other_notation, on=_PAIR, how="anti")
    if len(keyed := keyed.join(identical, on=_PAIR, how="anti")):
        keyed = keyed.join(_mostly_different(identified, keyed, entries), on=_PAIR, how="anti")
    pairs = pl.concat([identical.with_columns(is_identical=True), keyed.with_columns(is_identical=False)])
    return pairs, other_notation


def names_one_row(entries: pl.DataFrame, config: Config) -> pl.Series:
    """Whether an identical row in any batch must be the entry's own, since it has a key or a time."""
    return entries["key"].is_not_null() | bool(config.batches.time)


def _items(pairs: pl.DataFrame, entries: pl.DataFrame, name: str) -> pl.DataFrame:
    """One line for each item in the list `name` of each pair's entry."""
    return pairs.join(entries.select("id", name), on="id").explode(name).drop_nulls(name).unnest(name)


def _mostly_different(identified: IdentifiedRows, pairs: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    """The pairs in which the key was reused for another row: several unjudged cells differ, and most do."""
    size = 1 << CELL_BITS
    now, then = pl.col("hash"), pl.col("others")
    cells = identified.only(pairs["row"]).cell_hashes()
    return (
        pairs.join(entries.select("id", "others"), on="id")
        .explode("others")
        .join(cells, left_on=["row", then // size], right_on=["row", now // size])
        .filter((now % size != 0) | (then % size != 0))
        .group_by(_PAIR)
        .agg(differing=(now != then).sum(), compared=pl.len())
        .filter(pl.col("differing") > 1, 2 * pl.col("differing") > pl.col("compared"))
    )


def _unchanged_findings(
    identified: IdentifiedRows,
    pairs: pl.DataFrame,
    other_notation: pl.DataFrame,
    entries: pl.DataFrame,
    dependencies: pl.DataFrame,
    findings: pl.DataFrame,
) -> pl.DataFrame:
    """`row`, `id`, `rule`, `inputs` and `approved` for each decided finding whose inputs are unchanged."""
    approvals = entries.select("id", approved=pl.col("decision") == "approved")
    decided = _items(pairs.join(approvals, on="id"), entries, "findings")
    decided = decided.join(dependencies, on=["rule", "inputs"], how="semi")
    if not pairs["is_identical"].all():
        seen = identified.with_cells(_items(pairs.filter(~pl.col("is_identical")), entries, "seen"))
        other_value = seen.filter(pl.col("cell").ne_missing(pl.col("value")))
        other_unit = identified.with_own_names(seen).join(other_notation, on=[*_PAIR, "own"], how="semi")
        changed = pl.concat([other_value, other_unit.drop("own")])
        # An approval lapses only for findings whose cells changed. Other decisions lapse on any change.
        columns = pl.concat_str("inputs", "context", separator=SEPARATOR, ignore_nulls=True)
        is_untouched = columns.str.split(SEPARATOR).list.set_intersection("changed").list.len() == 0
        decided = decided.join(changed.group_by(_PAIR).agg(changed="column"), on=_PAIR, how="left").filter(
            pl.col("changed").is_null() | (pl.col("approved") & is_untouched)
        )
        # Format 1 did not record the context, so there a changed row must still be flagged by the rule.
        unsure = decided.filter(
            ~pl.col("is_identical"),
            pl.col("context").is_null(),
            pl.col("rule").is_in(dependencies.filter(pl.col("context") != "")["rule"].implode()),
        ).join(findings, on=["row", "rule"], how="anti")
        decided = decided.join(unsure, on=[*_PAIR, "rule"], how="anti")
    return decided.select(*_PAIR, "rule", "inputs", "approved")


def _not_overruled(pairs: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    """The pairs whose decision is in force, with no later one on the same cells or the same findings.

    An overruled decision stays void even if the later one no longer applies. Approvals do not overrule each
    other.
    """
    decisions = pairs.join(in_force(entries).select("id", "decision", "content"), on="id")
    if not decisions["row"].is_duplicated().any():
        return decisions
    finding = pl.concat_str("rule", "inputs", "column", "value", separator=SEPARATOR, ignore_nulls=True)
    findings = (
        _items(decisions[_PAIR], entries, "findings").group_by(_PAIR).agg(found=finding.sort().str.join())
    )
    entry, is_approval = pl.col("id"), pl.col("decision") == "approved"

    def stands(among: str) -> pl.Expr:
        last_error = pl.when(is_approval).then(0).otherwise(entry).max().over("row", among)
        return (entry == entry.max().over("row", among)) | (is_approval & (entry > last_error))

    return decisions.join(findings, on=_PAIR).filter(stands("content"), stands("found"))
