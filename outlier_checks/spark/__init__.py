"""Fits and runs on Spark DataFrames. Nothing but statistics and bounded samples reaches the driver."""

from outlier_checks.spark.fitting import fit
from outlier_checks.spark.result import SparkResult
from outlier_checks.spark.running import run, score

__all__ = ["SparkResult", "fit", "run", "score"]
