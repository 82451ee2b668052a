"""Which of the ledger's decisions hold for which rows. Runs and the review page both ask here."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from outlier_checks.decisions.identity import APART, Identified


class Matches(NamedTuple):
    pairs: pl.DataFrame  # `row` and `id`: every decision that holds for the row, in whole or in part
    covered: pl.DataFrame  # `row`, `rule` and `inputs` of the findings that are settled
    latest: pl.DataFrame  # for each `row`, the entry that counts


def match(
    identified: Identified,
    decisions: pl.DataFrame,
    subjects: pl.DataFrame,
    repeated: Callable[[], pl.Series],
) -> Matches:
    """`subjects` are today's `judged_inputs`. `repeated` reads the whole batch, so it is seldom called."""
    rows = identified.rows
    same = pl.concat(
        rows.select("row", digest, "copy")
        .join(decisions.select("id", digest, "copy"), on=[digest, "copy"])
        .select("row", "id")
        for digest in ("content", "literal")
    ).unique()
    # A row with other cells than at the time is the same row only if the key was and is its alone.
    keyed = (
        rows.select("row", "key")
        .filter(pl.col("key").is_unique())
        .join(decisions.select("id", "key"), on="key")
        .join(same, on=["row", "id"], how="anti")
    )
    holding = _holding(identified, same, keyed.drop("key"), decisions, subjects)
    if len(keyed := keyed.join(holding, on=["row", "id"], how="semi")):
        shared = keyed.filter(pl.col("key").is_in(repeated().implode()))
        holding = holding.join(shared, on=["row", "id"], how="anti")
    counts = pl.col("id") == pl.col("id").max().over("row")
    latest = holding.group_by("row").agg(pl.col("id").max()).join(decisions.drop("row"), on="id")
    return Matches(
        pairs=holding.select("row", "id").unique(),
        covered=holding.filter(counts | pl.col("approved")).select("row", "rule", "inputs").unique(),
        latest=latest.sort("row"),
    )


def _holding(
    identified: Identified,
    same: pl.DataFrame,
    keyed: pl.DataFrame,
    decisions: pl.DataFrame,
    subjects: pl.DataFrame,
) -> pl.DataFrame:
    """`row`, `id`, `rule` and `inputs` for each finding of a decision whose values have not changed."""
    seen = keyed.join(decisions.select("id", "seen"), on="id").explode("seen").unnest("seen")
    changed = (
        identified.with_cells(seen)
        .filter(pl.col("cell").ne_missing(pl.col("value")))
        .group_by("row", "id")
        .agg(changed="column")
    )
    # An approval speaks of each value. A rejection or correction may be owed to any of them.
    untouched = pl.col("inputs").str.split(APART).list.set_intersection("changed").list.len() == 0
    return (
        pl.concat([same, keyed])
        .join(decisions.select("id", "findings", approved=pl.col("decision") == "approved"), on="id")
        .explode("findings")
        .unnest("findings")
        .join(subjects, on=["rule", "inputs"], how="semi")
        .join(changed, on=["row", "id"], how="left")
        .filter(pl.col("changed").is_null() | (pl.col("approved") & untouched))
        .select("row", "id", "rule", "inputs", "approved")
    )
