"""The audit report: charts and templates."""

import html
import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outlier_checks.config.config import Config
    from outlier_checks.run.piece import Piece


class Evidence:
    """A bounded summary of a run, gathered piece by piece."""

    def __init__(self, config: "Config") -> None:
        self.config = config

    def add(self, piece: "Piece") -> None:
        pass


def render_report(evidence: Evidence, summary: dict[str, Any]) -> str:
    return f"<!doctype html><meta charset=utf-8><pre>{html.escape(json.dumps(summary, indent=2))}</pre>"
