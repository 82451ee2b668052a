"""Applies the ledger's allowances, decisions and releases to a run, chunk by chunk and before the gate."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.common.errors import DataError
from outlier_checks.common.table_protocol import Table
from outlier_checks.config.config import Config
from outlier_checks.decisions.allowances import Allowance
from outlier_checks.decisions.canonical import literal_text
from outlier_checks.decisions.corrections import correction_repairs, without_rows
from outlier_checks.decisions.entries import (
    KEYS,
    RELEASED,
    RELEASED_KEYS,
    EntryLookup,
    is_watched,
    shares_identity,
    watch_list,
)
from outlier_checks.decisions.identity import (
    RowIdentifier,
    cells_at,
    own_names,
    rule_dependencies,
    sample_rows,
    with_dependencies,
)
from outlier_checks.decisions.matching import Matches, match, names_one_row
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import HOLDING_ACTIONS, RowOutcomes
from outlier_checks.engine.repairs import Repair
from outlier_checks.io.cell_types import as_text
from outlier_checks.parsing.parser import TextParser


@dataclass(frozen=True)
class BatchAccess:
    """What decisions need of the whole batch. The functions may read it, so they are seldom called."""

    parser: TextParser
    notes: list[str]  # of the run
    codec: Callable[[], str] = lambda: "utf-8"  # the encoding that corrections are written in
    digest: Callable[[], str | None] = lambda: None
    keys: Callable[[], Iterable[pl.DataFrame]] | None = None  # the key columns; by default one chunk's
    copies: Counter[str] = field(default_factory=Counter)  # the identical rows so far; see RowIdentifier


class Decisions:
    """Changes the outcomes of rows as the ledger says. It serves one pass over one batch."""

    def __init__(
        self, config: Config, batch: BatchAccess, lookup: EntryLookup | None, allowances: Sequence[Allowance]
    ) -> None:
        self._config, self._batch, self._lookup = config, batch, lookup
        self._allowances = [each for each in allowances if each.rule in config.rules]
        self._allowance_parser = TextParser(batch.parser.options, decimal_hint=batch.parser.decimal_hint)
        self._identifier: RowIdentifier | None = None

    def apply(self, chunk: ChunkResult) -> RowOutcomes:
        """A decided finding stays, with its `decision` and with the action that now applies."""
        for allowance in self._allowances:
            chunk = replace(chunk, outcomes=self._allowed(chunk, allowance))
        if (found := self.find(chunk)) is None:
            return chunk.outcomes
        matches, repairs = found
        left_out = self._released_before(chunk, matches)
        findings = self._decided(chunk, matches, left_out)
        kept = _undecided_repairs(chunk.outcomes.repairs, findings)
        return RowOutcomes(chunk.outcomes.rows, self._with_replacements(findings, repairs), [*kept, *repairs])

    def find(self, chunk: ChunkResult) -> tuple[Matches, list[Repair]] | None:
        """The entries that apply to the chunk's rows, and their corrections. None if there are none."""
        if self._lookup is None:
            return None
        table = chunk.table
        if self._identifier is None:
            sample = cells_at(table, sample_rows(len(table)))
            names = own_names(table, self._config)
            self._identifier = RowIdentifier(
                self._config, self._batch.parser, sample, names, self._batch.copies
            )
        with self._lookup.reading():
            rows = self._candidates(chunk)
        if not len(rows):
            return None
        cells = cells_at(table, rows)
        identified = self._identifier.identify(pl.Series(rows), cells)
        if (entries := self._lookup.entries_about(identified.rows)).is_empty():
            return None
        self._identifier.count_copies(identified.rows.filter(shares_identity(entries)))
        matches = match(
            identified, entries, self._dependencies, chunk.outcomes.findings, lambda: self._repeated(table)
        )
        if matches.latest.is_empty() and matches.releases.is_empty():
            return None
        repairs, refused = correction_repairs(matches.latest, cells, self._identifier, self._codec, table)
        if refused:
            row = min(refused)
            self._note("The correction of row", f"{chunk.first_row + row:,} was not applied. {refused[row]}")
            is_applied = ~pl.col("row").is_in(list(refused))
            matches = matches._replace(
                covered=matches.covered.filter(is_applied), latest=matches.latest.filter(is_applied)
            )
        return matches, repairs

    def _allowed(self, chunk: ChunkResult, allowance: Allowance) -> RowOutcomes:
        outcomes = chunk.outcomes
        if allowance.rule not in outcomes.findings["rule"]:
            return outcomes
        try:
            settled = allowance.settles(chunk, self._config, self._allowance_parser)
        except DataError as error:
            self._note(f"Allowance {allowance.id} was not applied:", str(error))
            return outcomes
        is_allowed = pl.lit(pl.Series(settled)) & pl.col("decision").is_null()
        remark = f"; allowed by {allowance.by} (allowance {allowance.id}"
        remark += f": {allowance.note})" if allowance.note else ")"
        findings = outcomes.findings.with_columns(
            decision=pl.when(is_allowed).then(pl.lit("allowed")).otherwise("decision"),
            action=pl.when(is_allowed).then(pl.lit("warn")).otherwise("action"),
            reason=pl.when(is_allowed).then(pl.col("reason") + remark).otherwise("reason"),
            replacement=pl.when(~is_allowed).then("replacement"),
        )
        return RowOutcomes(outcomes.rows, findings, _undecided_repairs(outcomes.repairs, findings))

    def _candidates(self, chunk: ChunkResult) -> Ints:
        """The rows that may have an entry. Identifying a row is slow, so their values are looked up first."""
        findings, size = chunk.outcomes.findings, len(chunk.table)
        found, flagged = np.zeros(size, bool), findings["row"].unique().to_numpy()
        # These have no value to look up, or one that can change while the input cells stay the same.
        has_value = pl.col("value").is_finite().fill_null(False)
        found[findings.filter(~has_value | pl.col("column").is_in([*self._config.derive]))["row"]] = True
        for column in self._dependencies["column"].drop_nulls().unique():
            lists = [
                among for among in ("flagged", "all", "words") if watch_list(among, column) in self._lists
            ]
            for among in lists:
                values = np.full(size, np.nan)
                if column in chunk.batch.values:
                    values = chunk.batch.measure(column, 0).values[chunk.offset : chunk.offset + size]
                name = watch_list(among, column)
                if among == "flagged":
                    found[flagged] |= self._is_watched(name, pl.Series(values[flagged]))
                elif among == "all":
                    found |= self._is_watched(name, pl.Series(values))
                elif len(rows := np.flatnonzero(np.isnan(values))):
                    cells = chunk.table.select([column]).to_series().alias("").gather(rows)
                    found[rows] |= self._is_watched(name, literal_text(cells))
        if self._config.key and RELEASED_KEYS in self._lists:
            assert self._identifier
            keys = self._identifier.keys(self._key_cells(chunk.table.select(self._config.key)))
            found |= self._is_watched(RELEASED_KEYS, keys)
        return np.flatnonzero(found)

    def _is_watched(self, name: str, values: pl.Series) -> Mask:
        assert self._lookup
        if name not in self._lists:
            return np.zeros(len(values), bool)
        return is_watched(self._lookup, name, values).to_numpy()

    @cached_property
    def _lists(self) -> set[str]:
        return self._lookup.watch_lists() if self._lookup else set()

    @cached_property
    def _dependencies(self) -> pl.DataFrame:
        return rule_dependencies(self._config)

    @cached_property
    def _codec(self) -> str:
        return self._batch.codec()

    @cached_property
    def _digest(self) -> str | None:
        return self._batch.digest()

    def _key_cells(self, columns: pl.DataFrame) -> pl.DataFrame:
        assert self._identifier
        return pl.DataFrame(
            {str(self._identifier.own_name(name)): columns[name] for name in self._config.key}
        )

    def _repeated(self, table: Table) -> pl.Series:
        if self._batch.keys is None:
            return self._repeated_in([table.select(self._config.key)])
        return self._repeated_in_batch

    @cached_property
    def _repeated_in_batch(self) -> pl.Series:
        assert self._batch.keys
        return self._repeated_in(self._batch.keys())

    def _repeated_in(self, chunks: Iterable[pl.DataFrame]) -> pl.Series:
        assert self._identifier
        return self._identifier.repeated_keys(map(self._key_cells, chunks), partial(self._is_watched, KEYS))

    def _released_before(self, chunk: ChunkResult, matches: Matches) -> pl.DataFrame:
        """The releases whose rows are left out, since they would otherwise be delivered a second time.

        A row that may be a new one, or an update, is kept, and the run gets a note.
        """
        releases = matches.releases
        is_certain = (releases["decision"] == RELEASED) & releases["is_identical"]
        is_unique = names_one_row(releases, self._config)
        if (is_certain & ~is_unique).any():
            is_certain &= is_unique | (releases["input"] == (self._digest or "")).fill_null(False)
        left_out = releases.filter(is_certain).unique("row", keep="last", maintain_order=True)
        kept = releases.join(left_out, on="row", how="anti")
        for start, entries in {
            "Rows that a release has delivered are left out of the clean rows,": left_out,
            "Rows that match released ones are not left out, so take care not to load them twice,": kept,
        }.items():
            for row, file in entries.select("row", "note").head(1).iter_rows():
                self._note(start, f"such as row {chunk.first_row + row:,}, which was released in {file}.")
        return left_out

    def _decided(self, chunk: ChunkResult, matches: Matches, left_out: pl.DataFrame) -> pl.DataFrame:
        findings = with_dependencies(chunk.outcomes.findings, self._dependencies)
        if len(added := self._no_longer_flagged(chunk, matches, left_out, findings)):
            findings = pl.concat([findings, added], how="diagonal").sort("row", maintain_order=True)
        for other, on in [
            (matches.covered.with_columns(covered=True), ["row", "rule", "inputs"]),
            (matches.latest.select("row", latest="decision"), ["row"]),
            (left_out.select("row", released_in="note"), ["row"]),
        ]:
            findings = findings.join(other, on=on, how="left", maintain_order="left")
        is_rejected = pl.col("latest") == "rejected"
        is_settled = (pl.col("covered") | is_rejected).fill_null(False)
        is_released = pl.col("released_in").is_not_null()
        findings = findings.with_columns(
            decision=pl.when(is_settled).then("latest").when(~is_released).then("decision"),
            action=pl.when(is_rejected)
            .then(pl.lit("drop"))
            .when(is_settled)
            .then(pl.lit("warn"))
            .otherwise("action"),
            replacement=pl.when(~is_settled & ~is_released).then("replacement"),
        )
        # A released row whose decision was undone waits for a new one, since it will be retracted.
        return findings.with_columns(
            action=pl.when(~is_released | pl.col("action").is_in(HOLDING_ACTIONS))
            .then("action")
            .when(pl.col("latest").is_null())
            .then(pl.lit("quarantine"))
            .otherwise(pl.lit("drop")),
            reason=pl.coalesce(pl.format("{}; already released in {}", "reason", "released_in"), "reason"),
        ).select(chunk.outcomes.findings.columns)

    def _no_longer_flagged(
        self, chunk: ChunkResult, matches: Matches, left_out: pl.DataFrame, findings: pl.DataFrame
    ) -> pl.DataFrame:
        """A finding with a reason for each rejected, corrected or released row that the rules let pass."""
        still_flagged = findings.join(matches.covered, on=["row", "rule", "inputs"], how="semi")
        errors = matches.latest.filter(pl.col("decision") != "approved")
        passing = (
            errors.join(still_flagged, on="row", how="anti"),
            left_out.join(findings, on="row", how="anti"),
        )
        wanted = pl.concat(each.select("row", "name", "decision", "findings") for each in passing)
        wanted = wanted.unique("row", keep="first")
        if wanted.is_empty():
            return wanted
        wanted = wanted.explode("findings").unnest("findings")
        detailed = [
            (rule, column) for rule, result in chunk.rule_results.items() for column in result.details
        ]
        known = wanted.join(
            pl.DataFrame(detailed, ["rule", "column"], orient="row"), on=["rule", "column"], how="semi"
        )
        # Where the row's rule is gone, or was a segment, the first rule carries the reason.
        first = {"rule": pl.lit(detailed[0][0]), "column": pl.lit(detailed[0][1])}
        others = wanted.join(known, on="row", how="anti").unique("row").with_columns(**first)
        reason = pl.format("{} is no longer flagged, but {} {} it in review", "column", "name", "decision")
        parts = []
        by_rule = pl.concat([known, others]).group_by("rule", "column", maintain_order=True)
        for (rule, column), rows in by_rule:
            details = chunk.details(rule, column, rows["row"].to_numpy())
            group = pl.col("group") if self._config.rules[rule].by else pl.lit(None, pl.String)
            figures = details.select("value", "lower", "upper", "score", group=group)
            figures = figures.with_columns(
                severity=details["score"] / details["cutoff"], action=pl.lit("warn")
            )
            parts.append(rows.select("row", "rule", "column", "inputs", reason=reason).hstack(figures))
        return pl.concat(parts)

    def _with_replacements(self, findings: pl.DataFrame, repairs: Sequence[Repair]) -> pl.DataFrame:
        assert self._identifier
        judged = self._dependencies["column"].drop_nulls()
        for repair in repairs:
            names = [name for name in judged if self._identifier.own_name(name) == repair.column]
            new = pl.col("row").replace_strict(
                repair.rows, as_text(repair.values), default=pl.col("replacement")
            )
            findings = findings.with_columns(
                replacement=pl.when(pl.col("column").is_in(names)).then(new).otherwise("replacement")
            )
        return findings

    def _note(self, start: str, rest: str) -> None:
        """A run has one note of each kind, about the first case."""
        if not any(note.startswith(start) for note in self._batch.notes):
            self._batch.notes.append(f"{start} {rest}")


def _undecided_repairs(repairs: Sequence[Repair], findings: pl.DataFrame) -> list[Repair]:
    """The rules' repairs, without those of findings that have a decision."""
    decided = findings.filter(pl.col("decision").is_not_null())
    return [
        without_rows(repair, decided.filter(rule=repair.rule, column=repair.column)["row"].to_numpy())
        for repair in repairs
    ]
