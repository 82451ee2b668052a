"""Fits and runs on Spark DataFrames. Nothing but statistics and bounded samples reaches the driver."""

from outlier_checks.spark.result import SparkResult
from outlier_checks.spark.runner import fit, run, score

__all__ = ["SparkResult", "fit", "run", "score"]
