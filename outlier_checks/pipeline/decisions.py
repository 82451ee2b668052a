"""How a run, a fit and the gate read the ledger. With no ledger, each function here costs next to nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location
from outlier_checks.common.table_protocol import Table
from outlier_checks.config.config import Config
from outlier_checks.decisions.allowances import Allowance
from outlier_checks.decisions.apply import BatchAccess, Decisions
from outlier_checks.decisions.entries import RELEASED, EntriesInMemory, EntryLookup, in_force
from outlier_checks.decisions.identity import find_column
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.io.source import Source
from outlier_checks.parsing.parser import TextParser
from outlier_checks.store.ledger import Ledger
from outlier_checks.store.manifest import csv_codec
from outlier_checks.store.run_folder import list_runs


def decisions_for(config: Config, source: Source) -> Decisions | None:
    """For one pass over the source. Its `apply` is the run's last adjustment."""
    if not (ledger := _ledger(config)):
        return None
    with ledger.reading():
        lookup, allowances = ledger if ledger.version() else None, allowances_in(ledger, config)
    return Decisions(config, _access(config, source), lookup, allowances) if lookup or allowances else None


def acceptances(config: Config) -> list[dict[str, Any]]:
    """What `accept` recorded, oldest first: parts of each run's summary, with `by`, `note` and `time`."""
    return ledger.records("acceptance") if (ledger := _ledger(config)) else []


def last_record(config: Config) -> int:
    return ledger.last_record() if (ledger := _ledger(config)) else 0


def refuse_after_release(verdict: Verdict, digest: str | None, folder: Location) -> None:
    """A release that came after a run read the ledger may have rows that its clean file has too.

    Those are rows that the run passed as reviewed, or rows of the same input or of the run that it replaces.
    """
    if not verdict.passed or not (ledger := _ledger(verdict.config)):
        return
    later = [each["id"] for each in ledger.records("release") if each["id"] > verdict.last_record]
    if not later:
        return
    released = in_force(ledger.entries_with({"release": later}), (RELEASED,))
    if not {"approved", "corrected"} & verdict.stats.decisions.keys():
        replaced = [run.summary.get("run_id") for run in list_runs(folder).runs]
        released = released.filter(pl.col("run_id").is_in(replaced) | (pl.col("input") == (digest or "")))
    if len(released):
        raise DataError(
            f"{released['note'][0]} was released during this check, and both may have the same rows. "
            "Nothing was written. Run the check again."
        )


def allowances_in(ledger: Ledger, config: Config) -> list[Allowance]:
    """The allowances that are not revoked, oldest first. Rules of another name may share the ledger."""
    records = ledger.records("allowance", "revocation")
    revoked = {record["allowance"] for record in records if record["kind"] == "revocation"}
    return [
        Allowance.of(each)
        for each in records
        if each["kind"] == "allowance"
        and each["id"] not in revoked
        and (not config.name or each["rules"] in (None, config.name))
    ]


@dataclass(frozen=True)
class PortableDecisions:
    """A copy of the ledger that can be pickled, for workers that each check a part of one batch."""

    config: Config
    entries: EntriesInMemory | None
    allowances: list[Allowance]

    def adjustment(self, access: BatchAccess) -> Callable[[ChunkResult], RowOutcomes]:
        """For the chunks of one part."""
        return Decisions(self.config, access, self.entries, self.allowances).apply


def portable_decisions(config: Config) -> PortableDecisions | None:
    if not (ledger := _ledger(config)):
        return None
    with ledger.reading():
        entries, allowances = ledger.read(), allowances_in(ledger, config)
    if entries.is_empty() and not allowances:
        return None
    lookup = EntriesInMemory(entries) if len(entries) else None
    return PortableDecisions(config.model_copy(update={"ledger": None}), lookup, allowances)


def reviewed_chunks(engine: Engine, source: Source) -> Iterator[Table]:
    """The source's chunks for a fit: rejected rows are left out, and corrections are applied."""
    tables, ledger = source.chunks(to_judge=True), _ledger(engine.config)
    if ledger is None or not changes_history(ledger):
        return tables
    return reviewed_tables(engine, tables, source.names(), _access(engine.config, source), ledger)


def changes_history(lookup: EntryLookup | None) -> bool:
    """Whether any row may be rejected or corrected."""
    return lookup is not None and any(name.startswith(("all", "words")) for name in lookup.watch_lists())


def reviewed_tables(
    engine: Engine, tables: Iterable[Table], names: Sequence[str], access: BatchAccess, lookup: EntryLookup
) -> Iterator[Table]:
    """`reviewed_chunks` for consecutive tables with the columns `names`."""
    config = engine.config
    if not all(find_column(name, names) for name in config.key):  # a history needs no key
        config = config.model_copy(update={"key": ()}).with_rules(config.rules.values())
    decisions, first_row = Decisions(config, access, lookup, ()), 0
    parser = TextParser(access.parser.options, decimal_hint=access.parser.decimal_hint)
    for table in tables:
        batch = engine.prepare(table.select(config.rule_inputs), parser, is_part=first_row > 0)
        unjudged = RowOutcomes(len(table), SCHEMA.to_frame(), ())
        found = decisions.find(ChunkResult(first_row, table, unjudged, batch, {}))
        first_row += len(table)
        if found:
            matches, repairs = found
            is_kept = np.ones(len(table), bool)
            is_kept[matches.latest.filter(decision="rejected")["row"].to_numpy()] = False
            table = RowOutcomes(len(table), unjudged.findings, repairs).repaired(table).filter(is_kept)
        yield table


def _ledger(config: Config) -> Ledger | None:
    return ledger if config.ledger and (ledger := Ledger(config.ledger)).may_exist() else None


def _access(config: Config, source: Source) -> BatchAccess:
    return BatchAccess(
        source.parser,
        source.notes,
        lambda: csv_codec(source.paths, source.extension, config.read),
        source.digest,
        lambda: (table.select(config.key) for table in source.chunks()),
    )
