"""Sources of rows (files, frames and databases), and the writers of their outputs."""

from outlier_checks.io.file_source import concat, open_files
from outlier_checks.io.sinks import open_writer, output_extension
from outlier_checks.io.source import Source, Writer

__all__ = ["Source", "Writer", "concat", "open_files", "open_writer", "output_extension"]
