"""The run's way to the ledger. With no ledger file it costs nothing, and imports nothing more."""

from typing import TYPE_CHECKING

from outlier_checks.common.locations import local_path
from outlier_checks.config.config import Config
from outlier_checks.io.source import Source

if TYPE_CHECKING:
    from outlier_checks.decisions.apply import Decisions


def decisions_for(config: Config, source: Source) -> "Decisions | None":
    if config.ledger is None or not (path := local_path(config.ledger, "The ledger")).exists():
        return None
    from outlier_checks.decisions.apply import Decisions
    from outlier_checks.store.ledger import Ledger, not_overruled

    decisions = not_overruled(Ledger(path).read())
    return Decisions(config, source, decisions) if len(decisions) else None
