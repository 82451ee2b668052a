"""Tells a file's format from its first bytes and its extension."""

from pathlib import Path
from typing import Literal, NamedTuple

from outlier_checks.common.errors import DataError

FileType = Literal["csv", "jsonl", "parquet", "xlsx"]

GZIP_MARK = b"\x1f\x8b"
_FILE_TYPES: dict[str, FileType] = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv", "txt"], "csv"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "jsonl"),
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["xlsx", "xlsm"], "xlsx"),
}
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as .xlsx with no password",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or compress it with gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or compress it with gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or compress it with gzip",
    b"ARROW1\0": "an Arrow (Feather) file. Save it as Parquet",
    b"SQLite format 3\0": "a SQLite database. Export the table as CSV or Parquet",
    b"%PDF-": "a PDF document. Export the table as CSV or .xlsx",
}


class Format(NamedTuple):
    file_type: FileType
    extension: str


def plain_extension(name: str) -> str:
    """`csv` for `Orders.CSV.gz`, and for `csv.gz` itself."""
    return name.lower().removesuffix(".gz").rpartition(".")[2]


def file_type_of(name: str) -> FileType | None:
    """The format that a file name or an extension stands for."""
    return _FILE_TYPES.get(plain_extension(name))


def identify(path: Path) -> Format:
    """By the first bytes where they tell, since exports are often misnamed; else by the extension."""
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise empty_file(path)
    for mark, problem in _NOT_READ.items():
        if start.startswith(mark):
            raise DataError(f"{path} is {problem}.")
    by_name = file_type_of(path.name)
    if start.startswith(b"PK\x03\x04"):
        return Format("xlsx", "xlsx")
    if start.startswith(b"PAR1\x15") or by_name == "parquet":
        return Format("parquet", "parquet")
    compression = ".gz" if start.startswith(GZIP_MARK) else ""
    extension = plain_extension(path.name)
    if by_name == "jsonl" or start.startswith(b'{"'):
        return Format("jsonl", ("ndjson" if extension == "ndjson" else "jsonl") + compression)
    return Format("csv", (extension if by_name == "csv" else "csv") + compression)


def require_file_type(path: Path, file_type: FileType, first: Path) -> None:
    """Refuse a file whose format is not that of the batch's `first` file."""
    if (other := identify(path).file_type) != file_type:
        raise DataError(
            f"{first} is {file_type} and {path} is {other}, but one batch has one format. "
            "Check them separately, or name the files with a pattern such as '*.csv'."
        )


def empty_file(path: Path) -> DataError:
    return DataError(f"{path} is empty: it has not even a header. Check the export that made it.")
