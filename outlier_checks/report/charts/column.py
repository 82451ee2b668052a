"""What the charts of one column share."""

from dataclasses import dataclass

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.methods import Fence
from outlier_checks.report.charts.scale import Scale
from outlier_checks.report.view import View


@dataclass(frozen=True)
class Column:
    values: Floats
    weights: Floats
    flagged: Mask
    bounds: tuple[float, float] | None  # None where they vary
    scale: Scale

    @classmethod
    def of(cls, view: View, name: str, linear: bool = False, every_bound: bool = False) -> "Column":
        """`linear` allows no log scale but the rule's own. `every_bound` makes room for bounds that vary."""
        values, flagged, bounds = view.part("value", name), view.hits(name), view.bounds(name)
        limits = np.array(bounds or ())
        if every_bound and bounds is None:
            limits = np.concatenate([view.part(side, name) for side in ("lower", "upper")])
            limits = limits[np.isfinite(limits) & ((limits >= 0) | (values < 0).any())]
            limits = np.quantile(limits, [0.1, 0.9], method="nearest") if len(limits) else limits
        logarithmic = True if view.rule.transform else False if linear else None
        scale = Scale.fit(name, view.unit(name), values, flagged, limits, logarithmic)
        return cls(values, view.weights, flagged, bounds, scale)

    @property
    def in_range(self) -> Mask:
        return ~np.isnan(self.values) & (self.scale.beyond(self.values) == 0)

    @property
    def note(self) -> str:
        farthest = self.scale.farthest(self.values)
        return f"Off the scale: values {farthest}" if farthest else ""

    def quantiles(self, shares: Floats) -> Floats:
        """Of the finite values; NaN where there are none."""
        usable = np.isfinite(self.values) & (self.weights > 0)
        if not usable.any():
            return np.full(len(shares), np.nan)
        order = np.argsort(self.values[usable])
        values, weights = self.values[usable][order].clip(-1e300, 1e300), self.weights[usable][order]
        return np.interp(shares * (weights.sum() - weights[-1]), np.cumsum(weights) - weights, values)


def marking(view: View, column: Column) -> str:
    """How to read the red marks and the bounds."""
    red = "Red marks are flagged rows." if column.flagged.any() else ""
    if not isinstance(view.rule.method, Fence):
        return f"{red} The rule has no bounds on a single column.".strip()
    if column.bounds is None:
        return f"{red} The bounds vary by {'window' if view.rule.window else 'group'}.".strip()
    return f"Dashed lines are the bounds. {red}".strip()


def jitter(view: View) -> Floats:
    """From -1 to 1, to spread marks that would hide each other."""
    return np.random.default_rng(0).uniform(-1, 1, len(view.rows))
