"""Applies the ledger's decisions to a run."""

from typing import Protocol

from outlier_checks.config.config import Config
from outlier_checks.engine.verdict import Verdict
from outlier_checks.files.source import Source
from outlier_checks.run.piece import Piece


class Decisions(Protocol):
    def apply(self, piece: Piece) -> Verdict: ...


def decisions_for(config: Config, source: Source) -> Decisions | None:
    return None
