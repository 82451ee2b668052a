"""Applies the ledger's decisions to a run, piece by piece and before the gate."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.config.config import Config
from outlier_checks.decisions.corrections import csv_codec
from outlier_checks.decisions.identity import Identities, judged_inputs
from outlier_checks.decisions.matching import Matches, match
from outlier_checks.decisions.repairs import corrections
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.repairs import Repair
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.source import Source
from outlier_checks.store.manifest import cells_at, own_names, sample_rows


class Decisions:
    def __init__(self, config: Config, source: Source, decisions: pl.DataFrame) -> None:
        self._config, self._source, self._decisions = config, source, decisions
        self._subjects = judged_inputs(config)
        self._decided = (
            decisions.select("findings", is_error=pl.col("decision") != "approved")
            .explode("findings")
            .unnest("findings")
            .join(self._subjects, on=["rule", "column", "inputs"], how="semi")
            .partition_by("column", as_dict=True)
        )
        self._batch: Identities | None = None
        self._noted = False

    def apply(self, chunk: ChunkResult) -> RowOutcomes:
        table, outcomes = chunk.table, chunk.outcomes
        if self._batch is None or not chunk.first_row:
            sample = cells_at(table, sample_rows(len(table)))
            self._batch = Identities(
                self._config, self._source.parser, sample, own_names(table, self._config)
            )
        if not len(rows := self._candidates(chunk)):
            return outcomes
        cells = cells_at(table, rows)
        identified = self._batch.identify(pl.Series(rows), cells)
        matches = match(identified, self._decisions, self._subjects, lambda: self._repeated_keys)
        is_decided = (pl.col(name).is_in(self._decisions[name].implode()) for name in ("content", "literal"))
        self._batch.count_copies(identified.rows.filter(pl.any_horizontal(is_decided)))
        repairs, refused = corrections(matches.latest, cells, self._batch, self._codec, table)
        if refused:
            self._note(chunk.first_row + min(refused), refused[min(refused)])
            matches = Matches(*(part.filter(~pl.col("row").is_in(list(refused))) for part in matches))
        if matches.latest.is_empty():
            return outcomes
        findings = self._marked(chunk, matches)
        settled = findings.filter(pl.col("decision").is_not_null())
        kept = [self._unless_settled(repair, settled) for repair in outcomes.repairs]
        return RowOutcomes(outcomes.rows, self._with_replacements(findings, repairs), [*kept, *repairs])

    def _candidates(self, chunk: ChunkResult) -> Ints:
        """Rows with a value that was decided on. A known error counts even if a refit lets it pass."""
        found = np.zeros(len(chunk.table), bool)
        flagged = np.zeros(len(chunk.table), bool)
        flagged[chunk.outcomes.findings["row"].to_numpy()] = True
        for (column,), decided in self._decided.items():
            measure = chunk.batch.measure(column, 0)
            values = _coarse(measure.values[chunk.offset : chunk.offset + len(found)])
            for among, judged in ((flagged, decided), (True, decided.filter("is_error"))):
                if len(judged):
                    found |= (
                        among
                        & values.is_in(_coarse(judged["value"].drop_nulls().to_numpy()).implode()).to_numpy()
                    )
            # The same inputs may give another derived value, and text or infinity gives none.
            found |= flagged if column in self._config.derive else flagged & ~values.is_finite().to_numpy()
        return np.flatnonzero(found)

    @cached_property
    def _codec(self) -> str:
        return csv_codec(self._source.paths, self._source.extension, self._config.read)

    @cached_property
    def _repeated_keys(self) -> pl.Series:
        batch = self._batch
        assert batch
        own = {name: str(batch.own_name(name)) for name in self._config.key}
        chunks = (pl.DataFrame({own[name]: chunk[name] for name in own}) for chunk in self._source.columns())
        return batch.repeated_keys(chunks, self._decisions["key"])

    def _marked(self, chunk: ChunkResult, matches: Matches) -> pl.DataFrame:
        """A settled finding stays, with its decision and with the action that now applies."""
        findings = chunk.outcomes.findings.join(
            self._subjects, on=["rule", "column"], how="left", maintain_order="left"
        )
        unflagged = self._unflagged_errors(chunk, matches, findings)
        if len(unflagged):
            findings = pl.concat([findings, unflagged], how="diagonal").sort("row", maintain_order=True)
        is_rejected = pl.col("outcome") == "rejected"
        is_settled = (pl.col("covered") | is_rejected).fill_null(False)
        return (
            findings.join(
                matches.covered.with_columns(covered=True),
                on=["row", "rule", "inputs"],
                how="left",
                maintain_order="left",
            )
            .join(
                matches.latest.select("row", outcome="decision"), on="row", how="left", maintain_order="left"
            )
            .with_columns(
                decision=pl.when(is_settled).then("outcome"),
                action=pl.when(is_rejected)
                .then(pl.lit("drop"))
                .when(is_settled)
                .then(pl.lit("warn"))
                .otherwise("action"),
                replacement=pl.when(~is_settled).then("replacement"),
            )
            .select(SCHEMA.names())
        )

    def _unflagged_errors(self, chunk: ChunkResult, matches: Matches, findings: pl.DataFrame) -> pl.DataFrame:
        """A finding, and so a reason, for each rejected or corrected row that its rule now lets pass."""
        asked = findings.join(matches.covered, on=["row", "rule", "inputs"], how="semi")
        errors = (
            matches.latest.filter(pl.col("decision") != "approved")
            .join(asked, on="row", how="anti")
            .select("row", "name", "decision", "findings")
            .explode("findings")
            .unnest("findings")
            .join(self._subjects, on=["rule", "column", "inputs"], how="semi")
        )
        reason = pl.format("{} is no longer flagged, but {} {} it in review", "column", "name", "decision")
        parts = [errors.clear().select("row")]
        for (rule, column), rows in errors.group_by("rule", "column", maintain_order=True):
            details = chunk.details(rule, column, rows["row"].to_numpy())
            group = pl.col("group") if self._config.rules[rule].by else pl.lit(None, pl.String)
            figures = details.select("value", "lower", "upper", "score", group=group)
            figures = figures.with_columns(severity=details["score"] / details["cutoff"])
            parts.append(rows.select("row", "rule", "column", "inputs", reason=reason).hstack(figures))
        return pl.concat(parts, how="diagonal")

    @staticmethod
    def _unless_settled(repair: Repair, settled: pl.DataFrame) -> Repair:
        stays = ~np.isin(
            repair.rows, settled.filter(rule=repair.rule, column=repair.column)["row"].to_numpy()
        )
        return repair._replace(rows=repair.rows[stays], values=repair.values.filter(stays))

    def _with_replacements(self, findings: pl.DataFrame, repairs: Sequence[Repair]) -> pl.DataFrame:
        assert self._batch
        for repair in repairs:
            names = [name for name in self._subjects["column"] if self._batch.own_name(name) == repair.column]
            new = pl.col("row").replace_strict(
                repair.rows, as_text(repair.values), default=pl.col("replacement")
            )
            findings = findings.with_columns(
                replacement=pl.when(pl.col("column").is_in(names)).then(new).otherwise("replacement")
            )
        return findings

    def _note(self, row: int, problem: str) -> None:
        if not self._noted:
            self._noted = True
            self._source.notes.append(f"The correction of row {row:,} was not applied. {problem}")


def _coarse(values: Floats) -> pl.Series:
    """Blind to the last digits, which differ between formats."""
    return pl.Series(values).cast(pl.Float32)
