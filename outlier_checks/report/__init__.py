"""The HTML report of a run, the history page of many runs, and their charts."""

from outlier_checks.report.charts.catalog import plot
from outlier_checks.report.data import ReportData
from outlier_checks.report.history import render_history
from outlier_checks.report.page import Report, build_report, render_for_notebook

__all__ = ["Report", "ReportData", "build_report", "plot", "render_for_notebook", "render_history"]
