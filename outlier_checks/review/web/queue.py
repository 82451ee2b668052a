"""The page's list: the flagged rows of a run, filtered, sorted and cut into pages on the server."""

from functools import cached_property
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, Field

from outlier_checks.io.cell_types import as_text
from outlier_checks.review.session import Review

PAGE_ROWS = 50
STATUSES = ("open", "approved", "corrected", "rejected")


class Filter(BaseModel):
    status: Literal["open", "approved", "corrected", "rejected", "all"] = "open"
    fate: Literal["quarantined", "dropped", "clean", "all"] = "quarantined"
    rule: str = ""
    search: str = Field("", max_length=500)
    order: Literal["worst", "row"] = "worst"
    page: int = Field(0, ge=0)


class Queue:
    def __init__(self, review: Review) -> None:
        self._review, folder = review, review.folder
        self._rows = (
            folder.findings.group_by("row", maintain_order=True)
            .agg(pl.first("key"), pl.max("severity"), findings=pl.len())
            .with_columns(fate=pl.Series(folder.fates(folder.flagged), dtype=pl.String))
        )

    @cached_property
    def _searched(self) -> pl.Series:
        """All that a search looks through, for each row."""
        folder = self._review.folder
        told = folder.findings.group_by("row", maintain_order=True).agg(
            text=pl.concat_str("rule", "reason", "key", separator="\n", ignore_nulls=True).str.join("\n")
        )
        cells = [pl.lit(as_text(column.alias(""))) for column in folder.cells(folder.flagged)]
        text = pl.concat_str("text", *cells, separator="\n", ignore_nulls=True)
        return told.select(text.str.normalize("NFC").str.to_lowercase()).to_series()

    def fates(self) -> dict[str, int]:
        return dict(self._rows["fate"].value_counts().iter_rows())

    def matching(self, chosen: Filter) -> pl.DataFrame:
        rows = self._of_any_status(chosen)
        return rows if chosen.status == "all" else rows.filter(status=chosen.status)

    def page(self, chosen: Filter) -> dict[str, Any]:
        rows = self._of_any_status(chosen)
        counts = (
            dict.fromkeys(STATUSES, 0) | dict(rows["status"].value_counts().iter_rows()) | {"all": len(rows)}
        )
        if chosen.status != "all":
            rows = rows.filter(status=chosen.status)
        if chosen.order == "worst":
            rows = rows.sort("severity", descending=True, nulls_last=True, maintain_order=True)
        page = min(chosen.page, max(len(rows) - 1, 0) // PAGE_ROWS)
        return {
            "rows": self._with_reasons(rows.slice(page * PAGE_ROWS, PAGE_ROWS), chosen.rule).to_dicts(),
            "page": page,
            "page_rows": PAGE_ROWS,
            "total": len(rows),
            "counts": counts,
            "version": self._review.standing.version,
        }

    def _with_reasons(self, rows: pl.DataFrame, rule: str) -> pl.DataFrame:
        """That of the rule asked for, or else the worst of those that did more than warn."""
        findings = self._review.folder.findings.join(rows, on="row", how="semi", maintain_order="left")
        rank = [pl.col("rule") == rule, pl.col("action") != "warn", "severity"]
        first = findings.sort(rank, descending=True, nulls_last=True, maintain_order=True).unique(
            "row", keep="first"
        )
        return rows.drop("severity").join(first.select("row", "reason"), on="row", maintain_order="left")

    def _of_any_status(self, chosen: Filter) -> pl.DataFrame:
        rows, standing = self._rows, self._review.standing
        if words := chosen.search.strip():
            wanted = pl.Series([words]).str.normalize("NFC").str.to_lowercase().item()
            is_its_number = pl.col("row").cast(pl.String) == wanted.removeprefix("row ")
            rows = rows.filter(is_its_number | self._searched.str.contains(wanted, literal=True))
        if chosen.fate != "all":
            rows = rows.filter(fate=chosen.fate)
        if chosen.rule:
            rows = rows.filter(
                pl.col("row").is_in(standing.findings.filter(rule=chosen.rule)["row"].implode())
            )
        standing.refresh()
        decided = standing.settled.select("row", status="decision", by="name")
        rows = rows.join(decided, on="row", how="left", maintain_order="left")
        return rows.with_columns(pl.col("status").fill_null("open"))
