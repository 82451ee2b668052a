"""The queue: the flagged rows of all runs, filtered, sorted and cut into pages on the server."""

import re
from contextlib import suppress
from functools import cached_property
from os.path import commonpath
from pathlib import PurePath
from typing import Any, Literal, get_args

import polars as pl
from pydantic import BaseModel, Field

from outlier_checks.common.errors import DataError
from outlier_checks.config.load import load_config
from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.review.lookup import key_label
from outlier_checks.review.runs import Runs
from outlier_checks.review.web.cells import ROW_ID, FlaggedCells, folded
from outlier_checks.review.web.groups import blamed_findings, group_card, summarised, with_groups
from outlier_checks.review.web.number_style import NumberStyle

PAGE_SIZE = 50
_Status = Literal["open", "approved", "corrected", "rejected", "allowed", "all"]
STATUSES = get_args(_Status)
Ref = tuple[str, int, int]
"""How the page names a row: its run's id, its number, and the last ledger entry on it that the page saw."""


class Filter(BaseModel):
    status: _Status = "open"
    outcome: Literal["", "dropped", "clean", "all"] = ""  # by default, the quarantined and the decided
    rule: str = ""
    cause: str = ""
    group: str = ""
    reviewer: str = ""
    run: str = ""
    search: str = Field("", max_length=500)
    order: Literal["worst", "row"] = "worst"
    page: int = Field(0, ge=0)
    keep: str = ""  # the id of a row to list whether it matches or not


class Queue:
    """`rows` has a line for each flagged row, worst first. Build a new queue when runs come or go."""

    def __init__(self, runs: Runs) -> None:
        if not runs.summaries:
            raise DataError(" ".join([f"No run of these rules is left in {runs}.", *runs.problems]))
        self.runs, self.run_ids = runs, list(runs.summaries)
        self.names = run_names(runs)
        self.config = load_config(runs.summaries[self.run_ids[-1]]["rules"])  # of the newest run
        blamed = blamed_findings(runs.findings)
        self.cells = FlaggedCells(runs, blamed)
        is_editable = ~pl.col("column").is_in(list(self.config.derive))
        self._grouped = with_groups(blamed, self.cells, self.config).select(
            *ROW_ID, "key", "findings", "rule", "column", "value", "original", "reason", "group", "problem",
            "cause", "group_id", "shared", "shared_value",
            run=pl.col("run_id").replace_strict(self.names, return_dtype=pl.String),
            is_editable=is_editable,
            has_suggestion=is_editable & pl.coalesce("suggested_text", "suggested").is_not_null(),
        )  # fmt: skip
        self._styles: dict[str, NumberStyle] = {}
        self._rows: tuple[pl.DataFrame, pl.DataFrame] | None = None  # statuses, and `rows` made from them

    @property
    def rows(self) -> pl.DataFrame:
        """With each row's `outcome` in its run, and its `status`, `by` and last `entry` in the ledger."""
        if self._rows is None or self._rows[0] is not self.runs.statuses:
            statuses = self.runs.statuses.select(
                *ROW_ID,
                "outcome",
                "by",
                "note",
                status=pl.col("decision").fill_null("open"),
                entry=pl.col("id").fill_null(0),
            )
            rows = self._grouped.join(statuses, on=ROW_ID, how="left", maintain_order="left")
            self._rows = self.runs.statuses, rows
        return self._rows[1]

    @property
    def version(self) -> str:
        """Changes whenever the page has something new to show."""
        return f"{hash((*self.run_ids, *self.runs.problems, *self.runs.accepted))} {self.runs.version}"

    def style_of(self, run_id: str) -> NumberStyle:
        if run_id not in self._styles:
            self._styles[run_id] = NumberStyle()
            with suppress(DataError):  # a damaged run gives its error when one of its rows is opened
                self._styles[run_id] = NumberStyle.of(self.runs.review(run_id).folder)
        return self._styles[run_id]

    @cached_property
    def style(self) -> NumberStyle:
        """For text that is about no single run."""
        return self.style_of(self.run_ids[-1])

    def row_name(self, row: dict[str, Any]) -> str:
        key = self.runs.summaries[row["run_id"]]["rules"].get("key", [])
        return key_label(key, row["key"]) if row["key"] else f"Row {row['row']}"

    def choices(self) -> dict[str, list[str]]:
        """What the page's filters offer."""
        return {
            "rule": self.runs.findings["rule"].unique().sort().to_list(),
            "cause": self.rows["problem"].unique().sort().to_list(),
            "reviewer": self.rows["by"].drop_nulls().unique().sort().to_list(),
            "run": list(reversed(self.names.values())),
        }

    def matching_refs(self, chosen: Filter) -> list[Ref]:
        return refs_of(self.rows.filter(self._matches(chosen), _has_outcome(chosen), _has_status(chosen)))

    def page_of_groups(self, chosen: Filter) -> dict[str, Any]:
        rows, totals = self._filtered(chosen)
        groups, paging = _page(summarised(rows), chosen.page)
        cards = [group_card(group, self.style, len(self.run_ids) > 1) for group in groups.to_dicts()]
        return {"items": cards, **paging, **totals}

    def page_of_rows(self, chosen: Filter) -> dict[str, Any]:
        rows, totals = self._filtered(chosen)
        if chosen.order == "row":
            rows = rows.sort(pl.col("run_id").cast(pl.Enum(self.run_ids)), "row")
        kept_at = rows.select(_has_id(chosen.keep).arg_true().first()).item()
        shown, paging = _page(rows, chosen.page if kept_at is None else kept_at // PAGE_SIZE)
        if chosen.rule:
            reasons = self.runs.findings.filter(rule=chosen.rule).unique(ROW_ID, keep="first")
            shown = shown.update(reasons.select(*ROW_ID, "reason"), on=ROW_ID)
        title = None
        if chosen.group:
            members = rows if len(rows) else self.rows
            cards = summarised(members.filter(group_id=chosen.group)).to_dicts()
            title = group_card(cards[0], self.style, False)["title"] if cards else "An empty group"
        return {"items": list(map(self._item, shown.to_dicts())), "group_title": title, **paging, **totals}

    def _item(self, row: dict[str, Any]) -> dict[str, Any]:
        return {
            "id": f"{row['run_id']}:{row['row']}",
            "ref": (row["run_id"], row["row"], row["entry"]),
            "name": self.row_name(row),
            "reason": self.style_of(row["run_id"]).restyle(row["reason"], row["group"]),
            **{name: row[name] for name in ("run", "status", "by", "findings")},
        }

    def _filtered(self, chosen: Filter) -> tuple[pl.DataFrame, dict[str, Any]]:
        """The rows to list, and the counts of those that another status or outcome would list."""
        rows = self.rows.with_columns(matches=self._matches(chosen))
        of_any_status = rows.filter("matches", _has_outcome(chosen))
        counts = dict.fromkeys(STATUSES, 0) | dict(of_any_status["status"].value_counts().iter_rows())
        others = (
            0 if chosen.outcome else len(rows.filter("matches", ~_has_outcome(chosen), _has_status(chosen)))
        )
        listed = rows.filter(
            pl.col("matches") & _has_outcome(chosen) & _has_status(chosen) | _has_id(chosen.keep)
        )
        return listed, {"counts": counts | {"all": len(of_any_status)}, "other_outcomes": others}

    def _matches(self, chosen: Filter) -> pl.Expr:
        """Whether each of `rows` meets every filter but status and outcome."""
        wanted = {"problem": chosen.cause, "group_id": chosen.group, "by": chosen.reviewer, "run": chosen.run}
        tests = [pl.col(name).eq_missing(value) for name, value in wanted.items() if value]
        if chosen.rule:
            flagged = self.runs.findings.filter(rule=chosen.rule).select(pl.struct(ROW_ID)).to_series()
            tests.append(pl.struct(ROW_ID).is_in(flagged.implode()))
        if search := chosen.search.strip():
            tests += self._search_tests(search)
        return pl.all_horizontal(True, *tests)

    def _search_tests(self, search: str) -> list[pl.Expr]:
        """`shop=1, product=milk` asks for those very values. Other text is looked for in the whole row."""
        pairs = [term.partition("=") for term in re.split(r",\s*(?=[^,=]+=)", search)]
        if all(sign and self.cells.values(name.strip()) is not None for name, sign, _ in pairs):
            values = key_text(pl.Series([value.strip().strip('"') for *_, value in pairs]))
            return [
                pl.lit(self.cells.values(name.strip())).eq_missing(value)
                for (name, *_), value in zip(pairs, values, strict=True)
            ]
        words = pl.select(folded(pl.lit(search))).item()
        is_its_number = pl.col("row").cast(pl.String) == words.removeprefix("row ")
        return [is_its_number | self.cells.searched_text.str.contains(words, literal=True)]


def run_names(runs: Runs) -> dict[str, str]:
    """By run id: each run's folder, without the parents that all of them share."""
    paths = {run_id: PurePath(str(runs.stored[run_id])) for run_id in runs.summaries}
    root = commonpath([path.parent for path in paths.values()])
    return {run_id: path.relative_to(root).as_posix() for run_id, path in paths.items()}


def refs_of(rows: pl.DataFrame) -> list[Ref]:
    return rows.select(*ROW_ID, "entry").rows()


def _has_status(chosen: Filter) -> pl.Expr:
    return pl.lit(True) if chosen.status == "all" else pl.col("status") == chosen.status


def _has_outcome(chosen: Filter) -> pl.Expr:
    if not chosen.outcome:  # a rerun passes or drops the decided rows, and their decisions must stay in sight
        return (pl.col("outcome") == "quarantined") | (pl.col("status") != "open") | (pl.col("entry") > 0)
    return pl.lit(True) if chosen.outcome == "all" else pl.col("outcome") == chosen.outcome


def _has_id(row_id: str) -> pl.Expr:
    run_id, _, row = row_id.partition(":")
    return (pl.col("run_id") == run_id) & (pl.col("row").cast(pl.String) == row)


def _page(items: pl.DataFrame, page: int) -> tuple[pl.DataFrame, dict[str, int]]:
    page = min(page, max(len(items) - 1, 0) // PAGE_SIZE)
    paging = {"page": page, "page_size": PAGE_SIZE, "total": len(items)}
    return items.slice(page * PAGE_SIZE, PAGE_SIZE), paging
