"""Warnings for a rule that cannot fire, or whose bounds include a placeholder."""

from collections.abc import Sequence

import numpy as np

from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit
from outlier_checks.engine.evaluate.fences.comparison import Comparison
from outlier_checks.engine.evaluate.fences.fit import fit_groups
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.explain.causes import common_placeholders
from outlier_checks.engine.prepare.batch import NumericColumn
from outlier_checks.engine.prepare.units import Unit

_SURELY_ENOUGH_TO_FIRE = 500


def cannot_fire(rule: Rule, comparisons: Sequence[Comparison]) -> str | None:
    """In a small sample an outlier drags the bounds along. Try the most extreme sample of that size."""
    rows = max(int(each.limits.table["rows"].max() or 0) for each in comparisons)  # type: ignore[arg-type]
    if not 0 < rows < _SURELY_ENOUGH_TO_FIRE:
        return None
    extreme = NumericColumn("", Unit(), np.append(np.linspace(1, 1 + 1e-6, rows - 1), 1e9), None, None)
    plain = rule.model_copy(update={"side": "both", "transform": None})
    limits = Limits(plain, fit_groups(plain, extreme, None, [], False, {}), Unit(), "")
    if extreme.values[-1] > limits.upper[0]:
        return None
    advice = "Widen the window" if rule.window else "Use a baseline or more rows"
    return f"cannot fire: among {rows:,} rows no value can pass these bounds. {advice}"


def learnt_placeholder(comparison: Comparison, fit: ColumnFit) -> str | None:
    """A placeholder that is inside the bounds has stretched them, so that real errors pass too."""
    limits, name = comparison.limits, comparison.measure.name
    for value in [] if fit.origin else common_placeholders(fit.profile):
        if (limits.lower <= value if value < 0 else limits.upper >= value).any():
            return (
                f"took {value:.15g} for an ordinary value of {name}, since it is so common. "
                f"If it stands for no value, give the rule missing: [{value:.15g}]"
            )
    return None
