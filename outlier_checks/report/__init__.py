"""The audit report: charts and templates."""

import html
import io
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from outlier_checks.report.stored import stored_charts

if TYPE_CHECKING:
    from outlier_checks.config.config import Config
    from outlier_checks.run.piece import Piece

__all__ = ["Evidence", "render_report", "stored_charts"]


class Evidence:
    """A bounded summary of a run, gathered piece by piece."""

    def __init__(self, config: "Config") -> None:
        self.config = config
        self.values: dict[int, Any] = {}

    def add(self, piece: "Piece") -> None:
        rows = np.arange(min(piece.verdict.rows, 5000))
        for index, rule in enumerate(list(self.config.rules.values())[:8]):
            if index not in self.values:
                self.values[index] = piece.details(rule.name, rule.columns[0], rows)["value"].to_numpy()


def render_report(evidence: Evidence, summary: dict[str, Any]) -> str:
    from matplotlib.figure import Figure

    page = f"<!doctype html><meta charset=utf-8><pre>{html.escape(json.dumps(summary, indent=2))}</pre>"
    for index, values in evidence.values.items():
        figure, text = Figure((5.8, 3)), io.StringIO()
        figure.add_subplot().plot(np.sort(values[np.abs(values) < 1e100]))
        figure.savefig(text, format="svg")
        svg = text.getvalue()[text.getvalue().index("<svg") :]
        page += f'<figure data-rule="{index}" data-kind="qq">{svg}</figure>'
    return page
