"""Decisions on flagged rows: the ledger, the review page and the release."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from outlier_checks.review.session import Review


def open_run(folder: str | PathLike[str], ledger: str | PathLike[str] | None = None) -> "Review":
    """A run folder, ready to explain, decide and release. `ledger` replaces the one that its rules name."""
    from outlier_checks.review.session import Review

    return Review(folder, ledger)
