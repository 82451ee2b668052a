"""Every method that a rule can name. A new one is a class and an entry here."""

from outlier_checks.methods.base import Fence, Method, Model
from outlier_checks.methods.fences import Iqr, Mad, Percentile, Range, ZScore

_ALL: tuple[type[Method], ...] = (
    Iqr,
    ZScore,
    Mad,
    Percentile,
    Range,
)

METHODS = {method.model_fields["method"].default: method for method in _ALL}

__all__ = ["METHODS", "Fence", "Method", "Model"]
