"""Files in and out: sources of rows, their writers and the run folder."""

from outlier_checks.io.file_source import concat, open_source
from outlier_checks.io.formats import output_extension
from outlier_checks.io.source import Source, Writer

__all__ = ["Source", "Writer", "concat", "open_source", "output_extension"]
