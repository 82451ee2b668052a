"""Text files as UTF-8 blocks, and back: compression, encoding and line ends."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import webencodings
from isal import igzip, isal_zlib

from outlier_checks.common.arrays import Ints, blocks, rows_where
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions, find_encoding
from outlier_checks.io.file_chunk import CHUNK_ROWS, printable
from outlier_checks.io.formats import GZIP_MARK

BLOCK_BYTES = 12 << 20
MAX_RECORD_BYTES = 64 << 20
LINE_END = r"\r\n|\n|\r"
_LF, _CR = b"\n\r"
_DECODED_BYTES = 1 << 18  # decodes within the processor's cache
_SMALL_BYTES = 1 << 18  # a file of up to this size is joined with its neighbours
_KEPT_BYTES = 1 << 12  # one of up to this size stays in memory between passes
_SEARCHED_BYTES = 1 << 20
_LINES_PER_WRITE = 1 << 13
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


class TextStyle(NamedTuple):
    codec: str = "utf-8"
    marked: bool = False  # starts with a byte-order mark
    line_end: str = "\n"


class Block(NamedTuple):
    data: bytes  # whole lines in UTF-8
    share: float  # of the file, read so far; 1 only for the last block
    last: bool


class SmallFiles:
    """Consecutive small files that are read as one text, since each file and each chunk has a fixed cost."""

    def __init__(self, first: "TextFile") -> None:
        self._first = first
        self.paths: list[Path] = []
        self._kept: list[bytes | None] = []

    def add(self, path: Path, text: bytes) -> None:
        self.paths.append(path)
        self._kept.append(text if len(text) <= _KEPT_BYTES else None)

    def blocks(self) -> Iterator[tuple[int, list[bytes]]]:
        """The texts of as many files as fill a block, and the index of the first of them."""
        first, size, texts = 0, 0, []
        for index, (path, kept) in enumerate(zip(self.paths, self._kept, strict=True)):
            texts.append(kept or self._first.sibling_text(path) or b"")
            size += len(texts[-1])
            if size >= self._first.block_bytes or index == len(self.paths) - 1:
                yield first, texts
                first, size, texts = index + 1, 0, []

    def names(self, files: Ints) -> pl.Series:
        """The paths of the files at these indices."""
        return pl.Series(list(map(printable, self.paths))).gather(files)


class TextFile:
    """Reads a text file, gzipped or not and in any encoding, as blocks of whole UTF-8 lines."""

    def __init__(self, path: Path, options: ReadOptions, block_bytes: int = BLOCK_BYTES) -> None:
        self.path = path
        self._options, self.block_bytes = options, block_bytes
        self.style = TextStyle()  # its codec and mark are known once a block has been read

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        """At least one block. The last line gets a line end if it has none."""
        parts: list[bytes] = []
        length = lines = 0
        for text, share in self._decoded():
            part = text.encode()
            full = length >= (size or self.block_bytes) or lines >= CHUNK_ROWS
            # A CR at the very end may be half of a CRLF.
            if full and (cut := part.rfind(b"\n") + 1 or part.rfind(b"\r", 0, -1) + 1):
                yield Block(b"".join([*parts, part[:cut]]), min(share, 0.999), last=False)
                parts, length, lines, part = [], 0, 0, part[cut:]
            parts.append(part)
            length += len(part)
            lines += part.count(b"\n", 0, len(part) // 64) * 64  # an estimate is enough
            if length > BLOCK_BYTES + MAX_RECORD_BYTES:
                raise DataError(
                    f"{self.path} has a line of over {MAX_RECORD_BYTES >> 20} MB, which is the limit. "
                    "Save it with one row on each line."
                )
        data = b"".join(parts)
        if data and not data.endswith((b"\n", b"\r")):
            data += self.style.line_end.encode()
        yield Block(data, 1.0, last=True)

    def sibling_text(self, path: Path) -> bytes | None:
        """The one block of another file, if that is small and has this file's encoding."""
        limit = min(_SMALL_BYTES, self.block_bytes)
        with path.open("rb", buffering=0) as stored:
            data = stored.read(limit)
        is_ascii = data.isascii() and self.style.codec == "utf-8" == self._options.encoding
        if is_ascii and len(data) < limit and data.endswith(b"\n"):
            return data  # decoding would change nothing, and takes most of the time
        file = TextFile(path, self._options, limit)
        file.style = self.style
        block = next(file.blocks())
        return block.data if block.last and file.style.codec == self.style.codec else None

    def _decoded(self, errors: str = "strict") -> Iterator[tuple[str, float]]:
        size, step = self.path.stat().st_size or 1, min(_DECODED_BYTES, 4 + self.block_bytes // 8)
        with self.path.open("rb") as stored:
            file: BufferedIOBase = igzip.open(stored) if stored.peek(2).startswith(GZIP_MARK) else stored
            try:
                start = file.read(step)
                parts = chain([start], iter(lambda: file.read(step), b""))
                texts, used = webencodings.iter_decode(parts, find_encoding(self._options.encoding), errors)
                marked = start.startswith(_BYTE_ORDER_MARKS)
                self.style = self.style._replace(codec=used.codec_info.name, marked=marked)
                for text in texts:
                    yield text, stored.tell() / size
            except UnicodeError:
                raise self._wrong_encoding() from None
            except (EOFError, OverflowError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
                raise DataError(f"{self.path} is damaged or cut short ({error}). Copy it again.") from None

    def _wrong_encoding(self) -> DataError:
        line = 1
        for text, _ in self._decoded(errors="replace"):
            before, found, _ = text.partition("\ufffd")
            line += before.count("\n") or before.count("\r")
            if found:
                break
        return DataError(
            f"{self.path}, line {line}: the text is not {self.style.codec.upper()}. Save the file as UTF-8, "
            "or name its encoding in the rules, such as `read: {encoding: cp1252}` (Western European "
            "Windows), cp949 (Korean), shift_jis (Japanese) or gbk (Chinese)."
        )

    def check_is_text(self, first_line: str) -> None:
        if first_line.count("\0") > 1:
            raise DataError(
                f"{self.path} is not {self.style.codec.upper()} text: its first line holds NUL bytes. If it "
                "is UTF-16 with no byte-order mark, set `read: {encoding: utf-16le}` or `utf-16be`."
            )

    def learn_line_end(self, line: str) -> None:
        if end := re.search(rf"({LINE_END})\Z", line):
            self.style = self.style._replace(line_end=end[0])


def split_lines(data: bytes) -> pl.Series:
    """Each line with its own line end, in the memory of `data`, which is valid UTF-8."""
    if not data:
        return pl.Series(dtype=pl.String)
    codes = np.frombuffer(data, np.uint8)
    ends = rows_where(len(data), lambda block: codes[block] == _LF, _SEARCHED_BYTES)
    if b"\r" in data:
        returns = rows_where(len(data), lambda block: codes[block] == _CR, _SEARCHED_BYTES)
        if len(alone := returns[codes.take(returns + 1, mode="clip") != _LF]):
            ends = np.sort(np.concatenate([ends, alone]))
    return cut_at(data, ends + 1)


def cut_at(data: bytes, ends: Ints) -> pl.Series:
    offsets = np.append(0, ends).astype(np.int64, copy=False)
    lines = pa.LargeStringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
    # Given the array itself, Polars would import pyarrow.compute.
    return pl.Series(SimpleNamespace(__arrow_c_array__=lines.__arrow_c_array__))


def joined(lines: pl.Series) -> memoryview:
    """All the lines as one run of bytes, which is how Arrow stores them."""
    return memoryview(lines.to_arrow().buffers()[2])


def without_line_ends(lines: pl.Series) -> pl.Series:
    return lines.str.strip_chars_end("\r\n")


def line_ends(lines: pl.Series) -> pl.Series:
    ends = [pl.when(lines.str.ends_with(end)).then(pl.lit(end)) for end in ("\r\n", "\n", "\r")]
    return pl.select(pl.coalesce(ends)).to_series()


def unwritable(columns: pl.DataFrame, codec: str) -> list[str]:
    """The characters in these columns that an encoding lacks."""
    if codec.startswith("utf"):
        return []
    used = {
        character
        for column in columns
        if column.dtype == pl.String
        for character in column.str.extract_all(r"[^\x00-\x7f]").explode().drop_nulls().unique()
    }
    return sorted(character for character in used if not character.encode(codec, "ignore"))


def shared_style(styles: list[TextStyle]) -> TextStyle:
    """The style for an output: the first file's, or UTF-8 if its encoding may lack others' characters."""
    first = styles[0]
    if first.codec.startswith("utf") or all(style.codec == first.codec for style in styles):
        return first
    return TextStyle(marked=True, line_end=first.line_end)


@contextmanager
def text_output(path: Path, extension: str, style: TextStyle) -> Iterator[Callable[[pl.Series], None]]:
    """A function that writes lines, which bring their own line ends."""
    with ExitStack() as stack:
        file: BufferedIOBase = stack.enter_context(path.open("wb"))
        if extension.endswith(".gz"):  # with no name or time in it, so the same rows give the same bytes
            file = stack.enter_context(igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))

        encode = codecs.getincrementalencoder(style.codec)().encode

        def write(lines: pl.Series) -> None:
            try:
                for block in blocks(len(lines), _LINES_PER_WRITE):
                    data = joined(lines[block])
                    file.write(data if style.codec == "utf-8" else encode(str(data, "utf-8")))
            except UnicodeEncodeError as error:
                raise DataError(
                    f"{error.object[error.start : error.end]!r} cannot be written in {style.codec}, the "
                    "encoding of the input. Use other characters, or save the input as UTF-8."
                ) from None

        if style.marked:
            write(pl.Series(["\ufeff"]))
        yield write
