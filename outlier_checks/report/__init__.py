"""The audit report: evidence gathered from a run, the charts drawn from it, and the page."""

from outlier_checks.report.data import ReportData
from outlier_checks.report.page import render_for_notebook, render_report
from outlier_checks.report.plotting import plot
from outlier_checks.report.stored import stored_charts

__all__ = ["ReportData", "plot", "render_for_notebook", "render_report", "stored_charts"]
