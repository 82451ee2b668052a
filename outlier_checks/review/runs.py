"""The Python API for a folder of run folders: explain, decide and release across all of them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import Location, is_url, location, without_credentials
from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.config.load import load_config
from outlier_checks.decisions.allowances import Allowance
from outlier_checks.decisions.entries import in_force
from outlier_checks.io.file_chunk import repeat_each
from outlier_checks.io.remote import StoreError, concurrently
from outlier_checks.review import allowances
from outlier_checks.review.lookup import KeyNotFound, typed_keys
from outlier_checks.review.release import Released
from outlier_checks.review.release_new import release_new
from outlier_checks.review.session import MAX_EXPLAINED, PAST_TENSE, Decided, Decision, Draft, Review, record
from outlier_checks.review.status_index import StatusIndex
from outlier_checks.store.history import same_rules
from outlier_checks.store.ledger import Ledger, required
from outlier_checks.store.manifest import shown_keys
from outlier_checks.store.run_folder import RunList, RunReplaced, StoredRun, list_runs
from outlier_checks.store.run_reader import FINDINGS_SCHEMA, ledger_of, read_findings

Place = str | os.PathLike[str]
RowsByRun = Mapping[str, Iterable[int]]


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
        self.location, self._rules_were_chosen = location(place), bool(rules)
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
        self._index, self._last_record = StatusIndex(self.ledger, self.review), 0
        self._load(listed)
        if not self.stored:
            raise DataError(" ".join([f"No run of these rules can be read in {self}.", *self.problems]))

    def __str__(self) -> str:
        return without_credentials(self.location)

    def __repr__(self) -> str:
        return f"<{counted(len(self.stored), 'run')} in {self}>"

    def _load(self, listed: RunList) -> None:
        self._listed, self.unreadable = listed, dict(listed.problems)
        ours = {str(run): run for run in listed.runs if self._has_same_rules(run.summary)}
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
        for cache in (self._findings, self._reviews):
            for run_id in cache.keys() - self.stored.keys():
                del cache[run_id]
        parts = [self._findings[run_id] for run_id in self.stored]
        run_ids = repeat_each(pl.Series(list(self.stored), dtype=pl.String), [len(part) for part in parts])
        findings = pl.concat([FINDINGS_SCHEMA.to_frame(), *parts], how="diagonal", rechunk=True)
        self.findings = findings.with_columns(run_id=run_ids)
        self._index.set_runs(self.stored, self.findings)

    def _has_same_rules(self, summary: Mapping[str, Any]) -> bool:
        is_same = same_rules(summary["rules"], self.rules)
        return is_same and _same_ledger(ledger_of(summary), self._used_ledger)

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
            self._load(listed)
        last_record, self._last_record = self._last_record, self.ledger.last_record() if self.ledger else 0
        return self.read_ledger() or is_changed or last_record != self._last_record

    def read_ledger(self) -> bool:
        """Take in new entries of the ledger only. Returns whether there were any."""
        return self._index.read_ledger()

    @property
    def version(self) -> int:
        """The id of the ledger's last entry, as of the last `refresh`."""
        return len(self._index.entries)

    @property
    def decision_count(self) -> int:
        return len(in_force(self._index.entries))

    @property
    def accepted(self) -> dict[str, str]:
        """Who accepted each run whose incidents are accepted."""
        records = self.ledger.records("acceptance") if self.ledger else []
        return {each["run_id"]: each["by"] for each in records if each["run_id"] in self.stored}

    @property
    def statuses(self) -> pl.DataFrame:
        """One line for each flagged row: `run_id`, `row`, `outcome`, `decision`, `by`, `note` and `id`.

        `decision` is approved, corrected, rejected or allowed, or null while the row waits. `id` is that of
        the row's last decision or undo. Call `refresh` to see other people's later decisions.
        """
        return self._index.statuses

    @property
    def undecided(self) -> dict[str, int]:
        """How many quarantined rows of each run wait for a decision."""
        waiting = self.statuses.filter(pl.col("decision").is_null(), outcome="quarantined")
        return dict.fromkeys(self.stored, 0) | dict(waiting["run_id"].value_counts().iter_rows())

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
        return self._record(drafts, PAST_TENSE.get(decision, decision), by, note, seen)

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
        return self._record(drafts, "undone", by, note, seen)

    def add_note(self, rows: RowsByRun, note: str, *, by: str | None = None) -> Decided:
        drafts = [self.review(run_id).draft_note(each, note) for run_id, each in rows.items()]
        return self._record(drafts, "noted", by, note, None)

    def _record(
        self, drafts: list[Draft], decision: str, by: str | None, note: str | None, seen: int | None
    ) -> Decided:
        decided = record(drafts, decision, by, note, seen)
        self.read_ledger()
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
        if self.other_runs and not self._rules_were_chosen:
            raise ConfigError(
                f"{self} holds runs of several rules, such as {list(self.stored.values())[-1]} and "
                f"{self.other_runs[-1]}, which cannot share a release. Choose with --rules RULES."
            )
        return release_new(self, required(self.ledger), location(out), by)

    def flagging(self, *, key: Any) -> list[str]:
        """The runs that flagged a row with one of these keys."""
        is_wanted = pl.col("key").is_in(shown_keys(typed_keys(self.config.key, key)).implode())
        return self.findings.filter(is_wanted)["run_id"].unique(maintain_order=True).to_list()

    def explain(self, *, key: Any) -> str:
        """Explain a row in the runs that flagged it, or else in the newest run that has its key."""
        names = self.config.key
        texts = []
        for parts in typed_keys(names, key).iter_rows():
            shown = shown_keys(typed_keys(names, [parts])).item()
            flagged, found = self.flagging(key=[parts]), []
            for run_id in flagged[-MAX_EXPLAINED:] or list(self.stored)[::-1]:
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


def _listed(place: Location) -> RunList:
    """Oldest first, without runs whose summary lacks a part. Raises if there is no run."""
    runs, problems = list_runs(place)
    whole = []
    for run in runs:
        if _is_complete(run.summary):
            whole.append(run)
        else:
            problems[str(run)] = (
                f"The summary of {run} is damaged. Remove the folder and run the check again."
            )
    if not whole:
        if problems:
            raise DataError(" ".join(problems.values()))
        StoredRun.open(place)  # raises, with the reason
    return RunList(sorted(whole, key=lambda run: run.summary["time"]), problems)


def _is_complete(summary: dict[str, Any]) -> bool:
    """Whether a summary has the parts that reviews, releases and the history read."""
    try:
        ledger_of(summary)
        _ = summary["rules"]["rules"].keys(), summary["input"]["sha256"]
        _ = [summary["rows"][name] for name in ("input", "clean", "quarantined", "dropped")]
        _ = [
            summary[name] for name in ("passed", "failures", "notes", "baseline", "extension", "our_columns")
        ]
        return isinstance(summary["time"], str) and isinstance(summary["run_id"], str)
    except (LookupError, TypeError, AttributeError):
        return False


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
