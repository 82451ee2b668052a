"""Every method that a rule can name. A new one is a class and an entry here."""

from outlier_checks.methods.auto import Auto
from outlier_checks.methods.base import Fence, Method, Model
from outlier_checks.methods.fences import Iqr, Mad, Percentile, Range, ZScore
from outlier_checks.methods.isolation_forest import IsolationForest
from outlier_checks.methods.kmeans import KMeans
from outlier_checks.methods.knn import Knn
from outlier_checks.methods.lof import Lof

_ALL: tuple[type[Method], ...] = (
    Auto,
    Iqr,
    ZScore,
    Mad,
    Percentile,
    Range,
    Lof,
    Knn,
    KMeans,
    IsolationForest,
)

METHODS = {method.model_fields["method"].default: method for method in _ALL}
DEFAULT_METHOD = "auto"

__all__ = ["DEFAULT_METHOD", "METHODS", "Fence", "Method", "Model"]
