"""What people do with finished runs: explain rows, decide on them, accept incidents and release rows."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from outlier_checks.review.runs import Runs
    from outlier_checks.review.session import Review

_Place = str | PathLike[str]


def open_run(folder: _Place, ledger: _Place | None = None) -> "Review":
    """A run folder, ready to explain, decide and release. `ledger` replaces the one that its rules name."""
    from outlier_checks.review.session import Review
    from outlier_checks.store.ledger import Ledger
    from outlier_checks.store.run_folder import StoredRun

    return Review(StoredRun.open(_absolute(folder)), Ledger(ledger) if ledger else None)


def open_runs(folder: _Place, ledger: _Place | None = None, rules: _Place | None = None) -> "Runs":
    """A folder of run folders, or one run. Where it has runs of several rules, `rules` chooses."""
    from outlier_checks.review.runs import Runs

    return Runs(_absolute(folder), ledger, rules)


def _absolute(folder: _Place) -> _Place:
    """So that a change of the working directory does not matter."""
    from outlier_checks.common.locations import location

    return place if isinstance(place := location(folder), str) else place.absolute()
