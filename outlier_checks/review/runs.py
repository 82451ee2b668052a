"""A folder of run folders: what is decided in all of them, without opening each one."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import Location, is_url, location, without_credentials
from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.config.load import load_config
from outlier_checks.decisions.allowances import Allowance
from outlier_checks.decisions.entries import DECISIONS, SCHEMA, comparable, in_force, watch_list
from outlier_checks.engine.outcomes import HOLDING_ACTIONS
from outlier_checks.io.remote import StoreError, concurrently
from outlier_checks.review import allowances
from outlier_checks.review.lookup import KeyNotFound, typed_keys
from outlier_checks.review.release import Released
from outlier_checks.review.release_new import release_new
from outlier_checks.review.session import PAST_TENSE, Decided, Decision, Review, record
from outlier_checks.store.ledger import Ledger, required
from outlier_checks.store.manifest import shown_keys
from outlier_checks.store.run_folder import RunList, RunReplaced, StoredRun, list_runs
from outlier_checks.store.run_reader import (
    FINDINGS_SCHEMA,
    ledger_of,
    read_findings,
    read_kept_rows,
    same_rules,
)

Place = str | os.PathLike[str]
RowsByRun = Mapping[str, Iterable[int]]
_ROW = ["run_id", "row"]
_SAME_ROW = ["content", "copy"]
_ENTRY_COLUMNS = ["id", "decision", "undoes", *_ROW, *_SAME_ROW, "key", "name", "note", "time"]
_MOST_EXPLAINED = 20


class Runs:
    """The runs of one set of rules. They go by their `run_id`, oldest first.

    `problems` names the folders that are left out: damaged, foreign and newer ones, and those of other rules.
    """

    def __init__(
        self,
        place: Place,
        ledger: Place | None = None,
        rules: Place | None = None,
        listed: RunList | None = None,
    ) -> None:
        """`rules` is a rules file or its name. By default they are the rules of the newest run."""
        self.location, self._arguments = location(place), (place, ledger, rules)
        listed = listed or _listed(self.location)
        config = load_config(rules) if rules and Path(rules).is_file() else None
        named = [
            run for run in listed.runs if config or not rules or run.summary["rules"].get("name") == rules
        ]
        if not named:
            raise ConfigError(f"{rules} is neither a rules file nor the name of any run's rules.")
        self.rules: dict[str, Any] = config.as_mapping() if config else named[-1].summary["rules"]
        self._used_ledger = (
            str(Ledger(config.ledger)) if config and config.ledger else ledger_of(named[-1].summary)
        )
        ledger = ledger or (config.ledger if config else self._used_ledger)
        self.ledger = Ledger(ledger) if ledger else None
        self._findings: dict[str, pl.DataFrame] = {}
        self._reviews: dict[str, Review] = {}
        self._identities: dict[str, pl.DataFrame] = {}
        self._entries, self._last_record = SCHEMA.to_frame().select(_ENTRY_COLUMNS), 0
        self._take(listed)
        if not self.stored:
            raise DataError(" ".join([f"No run of these rules can be read in {self}.", *self.problems]))

    def __str__(self) -> str:
        return without_credentials(self.location)

    def __repr__(self) -> str:
        return f"<{counted(len(self.stored), 'run')} in {self}>"

    def _take(self, listed: RunList) -> None:
        self._listed, self.unreadable = listed, dict(listed.problems)
        ours = {str(run): run for run in listed.runs if self._is_ours(run.summary)}
        self.other_runs = [run for run in listed.runs if str(run) not in ours]

        def read(run: StoredRun) -> None:
            try:
                self._findings[run.summary["run_id"]] = read_findings(run)
            except StoreError:
                raise
            except DataError as error:
                self.unreadable[str(run)] = str(error)

        concurrently(read, [run for run in ours.values() if run.summary["run_id"] not in self._findings])
        self.stored = {
            run.summary["run_id"]: run for name, run in ours.items() if name not in self.unreadable
        }
        self.summaries = {run_id: run.summary for run_id, run in self.stored.items()}
        self.paths = {run_id: run.location for run_id, run in self.stored.items()}
        for cache in (self._findings, self._reviews, self._identities):
            for run_id in cache.keys() - self.stored.keys():
                del cache[run_id]
        parts = [self._findings[run_id] for run_id in self.stored]
        run_ids = pl.Series(list(self.stored), dtype=pl.String)
        self.findings = pl.concat(
            [FINDINGS_SCHEMA.to_frame(), *parts], how="diagonal", rechunk=True
        ).with_columns(run_id=run_ids.gather(np.repeat(np.arange(len(parts)), [len(part) for part in parts])))
        self._statuses: pl.DataFrame | None = None

    def _is_ours(self, summary: Mapping[str, Any]) -> bool:
        return same_rules(summary["rules"], self.rules) and _same_ledger(
            ledger_of(summary), self._used_ledger
        )

    @property
    def problems(self) -> list[str]:
        others = self.other_runs
        advice = [
            f"Left out {counted(len(others), 'run')} of other rules, such as {run}. Choose with --rules."
            for run in others[-1:]
        ]
        return [*self.unreadable.values(), *advice]

    @property
    def config(self) -> Config:
        return load_config(self.rules).model_copy(update={"ledger": self.ledger and self.ledger.location})

    def review(self, run_id: str) -> Review:
        if run_id not in self.stored:
            raise RunReplaced(f"That run is no longer in {self}. A newer one may have replaced it.")
        if run_id not in self._reviews:
            self._reviews[run_id] = Review(self.stored[run_id], self.ledger)
        return self._reviews[run_id]

    def refresh(self) -> bool:
        """Take in new runs and new entries of the ledger. Returns whether anything has changed."""
        listed = _listed(self.location)
        if is_changed := listed != self._listed:
            self._take(listed)
        last_record, self._last_record = self._last_record, self.ledger.last_record() if self.ledger else 0
        return self.read_ledger() or is_changed or last_record != self._last_record

    def read_ledger(self) -> bool:
        """Take in new entries. Returns whether there were any."""
        if self.ledger is None:
            return False
        before = self._entries
        new = self.ledger.read(len(before) - 1, _ENTRY_COLUMNS)  # ids count from 1, with no gaps
        if new.head(1).equals(before.tail(1)):
            if len(new) < 2:
                return False
            self._entries = pl.concat([before, new.slice(1)])
        else:  # the first time, or another ledger has taken this one's place
            self._entries = self.ledger.read(0, _ENTRY_COLUMNS) if len(before) else new
        self._statuses = None
        return True

    @property
    def version(self) -> int:
        """The id of the ledger's last entry, as of `statuses`."""
        _ = self.statuses
        return self._entries["id"][-1] if len(self._entries) else 0

    @property
    def decision_count(self) -> int:
        _ = self.statuses
        return len(in_force(self._entries))

    @property
    def accepted(self) -> dict[str, str]:
        """Who accepted each run whose incidents are accepted."""
        records = self.ledger.records("acceptance") if self.ledger else []
        return {each["run_id"]: each["by"] for each in records if each["run_id"] in self.stored}

    @property
    def statuses(self) -> pl.DataFrame:
        """One line for each flagged row: `run_id`, `row`, `outcome`, `decision`, `by`, `note` and `id`.

        `decision` is approved, corrected, rejected or allowed, or null while the row waits. `id` is that of the
        row's last decision or undo.
        """
        if self._statuses is None:
            self.read_ledger()
            self._statuses = self._all_statuses()
        return self._statuses

    @property
    def undecided(self) -> dict[str, int]:
        """How many quarantined rows of each run wait for a decision."""
        waiting = self.statuses.filter(pl.col("decision").is_null(), outcome="quarantined")
        return dict.fromkeys(self.stored, 0) | dict(waiting["run_id"].value_counts().iter_rows())

    def _all_statuses(self) -> pl.DataFrame:
        """Rows are joined with the entries that have all their cells. `Status` does the rare rest."""
        action, decision = pl.col("action"), pl.col("decision")
        rows = self.findings.group_by(_ROW, maintain_order=True).agg(
            is_held=action.is_in(HOLDING_ACTIONS).any(),
            is_dropped=(action == "drop").any(),
            is_open=(decision.is_null() & (action != "warn")).any(),
            is_allowed=(decision == "allowed").any(),
        )
        entries, decisions = self._entries, in_force(self._entries)
        identities = self._row_identities()
        about = identities.join(entries.drop("row", "key").rename({"run_id": "made_on"}), on=_SAME_ROW)
        undos = about.select(*_ROW, undoes="id").join(entries.select("id", "undoes", "decision"), on="undoes")
        history = pl.concat([about, undos], how="diagonal")
        latest = (
            about.filter(pl.col("id").is_in(decisions["id"].implode())).sort("id").unique(_ROW, keep="last")
        )
        # An earlier decision that the run did not apply to a row does not settle it now either.
        run_time = pl.col("run_id").replace_strict(
            {id: each["time"] for id, each in self.summaries.items()}, default=""
        )
        applies = ~pl.col("is_open") | (decision == "rejected") | (pl.col("made_on") == pl.col("run_id"))
        latest = latest.join(rows, on=_ROW).filter(applies | (pl.col("time") >= run_time))
        found = _summarised(latest, history)

        by_key = identities.join(decisions.select("key", "content"), on="key")
        for run_id in by_key.filter(pl.col("content") != pl.col("content_right"))["run_id"].unique():
            with suppress(RunReplaced):
                (status := self.review(run_id).status).refresh()
                exact = (
                    each.with_columns(run_id=pl.lit(run_id)) for each in (status.settled, status.history())
                )
                found = pl.concat([found.filter(pl.col("run_id") != run_id), _summarised(*exact)])
        return rows.join(found, on=_ROW, how="left", maintain_order="left").select(
            *_ROW,
            pl.when("is_held")
            .then(pl.lit("quarantined"))
            .when("is_dropped")
            .then(pl.lit("dropped"))
            .otherwise(pl.lit("clean"))
            .alias("outcome"),
            pl.coalesce(decision, pl.when(pl.col("is_allowed") & ~pl.col("is_open")).then(pl.lit("allowed"))),
            "by",
            "note",
            "id",
        )

    def _row_identities(self) -> pl.DataFrame:
        """`content`, `copy` and `key` of the flagged rows that may have entries.

        A row that was decided in its own run has them in its entry. The others are identified only if they
        have a value that was decided on.
        """
        columns = [*_ROW, *_SAME_ROW, "key"]
        own = self._entries.filter(pl.col("run_id").is_in(list(self.stored)), pl.col("content").is_not_null())
        own = own.select(columns).unique(_ROW)
        if self.ledger is None or self._entries.is_empty():
            return own
        others = self.findings.filter(~pl.col("run_id").is_in(list(self._identities)))
        others = others.select(*_ROW, "column", "value").join(own, on=_ROW, how="anti")
        wanted = set()
        with self.ledger.reading():
            for (column,), part in others.group_by("column"):
                values = comparable(part["value"])
                watched = self.ledger.watched(watch_list("flagged", column), values)
                wanted |= set(
                    part.filter(values.is_in(watched.implode()) | ~values.is_finite().fill_null(False))[
                        "run_id"
                    ].unique()
                )
        self._identify(sorted(wanted))
        return pl.concat([own, *(each.select(columns) for each in self._identities.values())]).unique(
            _ROW, keep="first"
        )

    def _identify(self, run_ids: list[str]) -> None:
        """Runs with the same columns are identified together, since each call has a fixed cost."""
        alike: dict[str, dict[str, tuple[pl.Series, pl.DataFrame]]] = {}
        for run_id in run_ids:
            summary = self.summaries[run_id]
            with suppress(DataError):  # a damaged run shows its error when it is opened
                if "review" in summary:
                    kept, cells = read_kept_rows(self.stored[run_id])
                    rows = self._findings[run_id]["row"].unique(maintain_order=True)
                    cells = cells[np.searchsorted(kept, rows.to_numpy())]
                else:
                    folder = self.review(run_id).folder
                    rows, cells = pl.Series(folder.flagged), folder.cells(folder.flagged)
                settings = (
                    [summary["rules"].get(name) for name in ("key", "read")],
                    list(summary["rules"]["rules"]),
                )
                layout = repr((cells.schema, settings, summary.get("review", {}).get("decimal_hint")))
                alike.setdefault(layout, {})[run_id] = rows, cells
        for runs in alike.values():
            with suppress(DataError):
                identifier = self.review(next(iter(runs))).folder.identifier
                rows, cells = (pl.concat(parts, rechunk=True) for parts in zip(*runs.values(), strict=True))
                owners = np.repeat(np.arange(len(runs)), [len(each) for each, _ in runs.values()])
                found = identifier.identify(rows, cells).rows.with_columns(
                    run_id=pl.Series(list(runs)).gather(owners)
                )
                found = found.with_columns(copy=pl.int_range(pl.len()).over("run_id", "exact"))
                self._identities |= {
                    run_id: part for (run_id,), part in found.partition_by("run_id", as_dict=True).items()
                }

    def decide(
        self,
        decision: Decision,
        rows: RowsByRun,
        *,
        values: Mapping[str, Any] | None = None,
        row_values: Mapping[str, Mapping[int, Mapping[str, Any]]] | None = None,
        by: str | None = None,
        note: str | None = None,
        seen: int | None = None,
    ) -> Decided:
        """As `Review.decide`, for rows of several runs. All of them are decided, or none."""
        drafts = [
            self.review(run_id).draft_decision(
                decision, each, values, (row_values or {}).get(run_id), seen is None
            )
            for run_id, each in rows.items()
        ]
        return self._recorded(record(drafts, PAST_TENSE.get(decision, decision), by, note, seen))

    def undo(
        self,
        rows: RowsByRun,
        *,
        last: bool = False,
        by: str | None = None,
        note: str | None = None,
        seen: int | None = None,
    ) -> Decided:
        drafts = [self.review(run_id).draft_undo(each, last) for run_id, each in rows.items()]
        return self._recorded(record(drafts, "undone", by, note, seen))

    def add_note(self, rows: RowsByRun, note: str, *, by: str | None = None) -> Decided:
        drafts = [self.review(run_id).draft_note(each, note) for run_id, each in rows.items()]
        return self._recorded(record(drafts, "noted", by, note, None))

    def _recorded(self, decided: Decided) -> Decided:
        self._statuses = None
        return decided

    def allow(self, rule: str, where: str, **options: Any) -> Allowance:
        """As `Checks.allow`. It holds for later runs."""
        return allowances.allow(self.config, rule, where, **options)

    def revoke(self, id: int, *, by: str | None = None, note: str | None = None) -> Allowance:
        return allowances.revoke(self.config, id, by=by, note=note)

    def release(self, out: Place, *, by: str | None = None) -> Released:
        """Write the approved and corrected rows that no earlier release or clean file has delivered.

        The same `out` gets the same rows again, so a retry is safe.
        """
        self.refresh()
        if self.other_runs and not self._arguments[2]:
            raise ConfigError(
                f"{self} holds runs of several rules, such as {list(self.stored.values())[-1]} and "
                f"{self.other_runs[-1]}, and one file cannot hold the rows of both. Choose with --rules RULES."
            )
        return release_new(self, required(self.ledger), location(out), by)

    def explain(self, *, key: Any) -> str:
        """Explain the rows with this key in the runs that flagged it, or else in the newest run that has it."""
        names = self.config.key
        texts = []
        for parts in typed_keys(names, key).iter_rows():
            shown = shown_keys(typed_keys(names, [parts])).item()
            flagged = self.findings.filter(key=shown)["run_id"].unique(maintain_order=True).to_list()
            found = []
            for run_id in flagged[-_MOST_EXPLAINED:] or reversed(self.stored):
                try:
                    found.append(f"Run {self.stored[run_id]}\n{self.review(run_id).explain(key=[parts])}")
                except (KeyNotFound, ConfigError):  # or its rules had another key
                    continue
                except DataError as error:
                    self.unreadable[str(self.stored[run_id])] = str(error)
                if found and not flagged:
                    break
            if not found:
                raise KeyNotFound(
                    f"No run in {self} has a row with the key {shown!r:.80}. The key is {', '.join(names)}."
                )
            texts += found
        return "\n\n".join(texts)


def rule_sets(place: Place, ledger: Place | None = None) -> list[Runs]:
    """All the runs in a folder, apart by their rules. The set with the newest run comes first."""
    listed, sets = _listed(location(place)), list[Runs]()
    while listed.runs:
        sets.append(Runs(place, ledger, listed=listed))
        listed = RunList(sets[-1].other_runs, {})
    return sets


def undecided_counts(place: Place) -> dict[str, int]:
    """By `run_id`, how many quarantined rows wait for a decision."""
    return {run_id: count for runs in rule_sets(place) for run_id, count in runs.undecided.items()}


def _listed(place: Location) -> RunList:
    """Oldest first, without runs whose summary lacks a part. Raises if there is no run."""
    runs, problems = list_runs(place)
    whole = []
    for run in runs:
        try:
            summary = run.summary
            (
                ledger_of(summary),
                summary["rules"]["rules"].keys(),
                summary["passed"],
                summary["input"]["sha256"],
            )
            whole.append(((summary["time"] + "", len(whole), summary["run_id"] + ""), run))
        except (LookupError, TypeError, AttributeError):
            problems[str(run)] = (
                f"The summary of {run} is damaged. Remove the folder and run the check again."
            )
    if not whole:
        if problems:
            raise DataError(" ".join(problems.values()))
        StoredRun.open(place)  # raises, with the reason
    return RunList([run for _, run in sorted(whole)], problems)


def _same_ledger(one: str | None, other: str | None) -> bool:
    """A ledger that is no longer where a run found it is known by its file name."""
    if one == other or not one or not other:
        return one == other
    if is_url(one) and is_url(other):  # whichever user logged in
        return one.rpartition("@")[2].split("://")[-1] == other.rpartition("@")[2].split("://")[-1]
    paths = Path(one), Path(other)
    if all(path.parent.is_dir() for path in paths):
        return paths[0].resolve() == paths[1].resolve()
    return paths[0].name == paths[1].name


def _summarised(latest: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    """The columns of `statuses` that come from the ledger, given the rows' decisions and all their entries."""
    last = history.filter(pl.col("decision").is_in([*DECISIONS, "undone"])).group_by(_ROW).agg(pl.max("id"))
    notes = (
        history.filter(decision="noted")
        .sort("id")
        .unique(_ROW, keep="last")
        .select(*_ROW, added="note", added_id="id")
    )
    decided = latest.select(*_ROW, "decision", "note", by="name", decision_id="id")
    rows = last.join(notes, on=_ROW, how="full", coalesce=True).join(decided, on=_ROW, how="left")
    is_older = (pl.col("added_id") < pl.col("decision_id")) & pl.col("note").is_not_null()
    return rows.select(
        *_ROW,
        "decision",
        "by",
        "id",
        note=pl.when(is_older).then("note").otherwise(pl.coalesce("added", "note")),
    )
