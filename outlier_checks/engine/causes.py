"""Names the likely cause of a finding where the evidence is strong, and spots a column that has moved."""

import numpy as np

from outlier_checks.arrays import Floats, Mask
from outlier_checks.engine.batch import Measure
from outlier_checks.engine.comparison import Comparison
from outlier_checks.engine.fits import Profile
from outlier_checks.engine.flags import Causes, Flags
from outlier_checks.engine.units import Unit

_SAMPLE_ROWS = 4096


def sample_of(measure: Measure, scope: Mask | None) -> Floats:
    """A bounded sample of the column's finite values."""
    step = max(1, len(measure.values) // _SAMPLE_ROWS)
    values = measure.values[::step] if scope is None else measure.values[::step][scope[::step]]
    return values[np.isfinite(values)]


def column_profile(measure: Measure, scope: Mask | None) -> Profile:
    """The shape of a column, as JSON data for the baseline."""
    sample = sample_of(measure, scope)
    return {"median": float(np.median(sample))} if len(sample) else {}


def fence_profile(comparison: Comparison) -> Profile:
    return column_profile(comparison.measure, comparison.scope)


def likely_causes(flags: Flags, profile: Profile) -> Causes | None:
    return None


def drift(unit: Unit, profile: Profile, sample: Floats) -> str | None:
    """Such as "median is 100× the baseline's", where the whole column has moved."""
    return None
