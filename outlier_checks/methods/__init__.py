"""Every method that a rule can name. A new one is a class and an entry here."""

from outlier_checks.methods.base import Fence, Method, Model
from outlier_checks.methods.category import Category
from outlier_checks.methods.fences.adjusted_boxplot import AdjustedBoxplot
from outlier_checks.methods.fences.auto import Auto
from outlier_checks.methods.fences.esd import Esd
from outlier_checks.methods.fences.textbook import Iqr, Mad, Percentile, Range, ZScore
from outlier_checks.methods.models.bagplot import Bagplot
from outlier_checks.methods.models.isolation_forest import IsolationForest
from outlier_checks.methods.models.kmeans import KMeans
from outlier_checks.methods.models.knn import Knn
from outlier_checks.methods.models.lof import Lof
from outlier_checks.methods.models.mahalanobis import Mahalanobis
from outlier_checks.methods.relation.method import Relation
from outlier_checks.methods.series import Series

_ALL: tuple[type[Method], ...] = (
    Auto,
    Iqr,
    ZScore,
    Mad,
    Percentile,
    Range,
    AdjustedBoxplot,
    Esd,
    Bagplot,
    Lof,
    Knn,
    KMeans,
    Mahalanobis,
    IsolationForest,
    Relation,
    Category,
    Series,
)

METHODS = {method.model_fields["method"].default: method for method in _ALL}
DEFAULT_METHOD = "auto"

__all__ = ["DEFAULT_METHOD", "METHODS", "Fence", "Method", "Model"]
