"""Gives the files of a batch one number and date format for each column that the rules read.

Each file is read as it would be alone. Where its format is not that of the files before it, its cells are
rewritten in theirs, so that the engine, the outputs and a later review all see one format.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.file_chunk import FileChunk, printable
from outlier_checks.parsing.parser import AmbiguousFormat, TextParser

_SAMPLED_PER_FILE = 500


class _FileRows(NamedTuple):
    path: str
    start: int
    length: int


class FormatUnifier:
    """Rewrites cells in the batch's format. It serves one pass over the chunks, in order."""

    def __init__(
        self, wanted: Sequence[str], options: ReadOptions, hint: Literal[".", ","] | None, notes: list[str]
    ) -> None:
        self._wanted, self._options, self._hint, self._notes = wanted, options, hint, notes
        self._batch = TextParser(options, decimal_hint=hint)
        self._separators: dict[str, str | None] = {}  # of the file that gave each column its format
        self._rewritten: dict[tuple[str, str], TextParser] = {}  # a file's own parser, by column and path
        self._ambiguous: dict[str, tuple[str | None, DataError]] = {}  # first files that wait for a format
        self._disputed: set[str] = set()  # columns that files of one kind write in opposite ways

    def unify(self, chunk: FileChunk) -> FileChunk:
        frame = chunk.select(self._wanted)
        names = [column.name for column in frame if column.dtype == pl.String]
        if not names or not len(chunk):
            return chunk
        paths = pl.repeat(printable(chunk.path), 1, eager=True) if chunk.files is None else chunk.files
        runs = paths.rle().struct.unnest()
        lengths = np.array([len(chunk)]) if chunk.files is None else runs["len"].to_numpy().astype(np.intp)
        starts = lengths.cumsum() - lengths
        files = list(map(_FileRows, runs["value"].to_list(), starts.tolist(), lengths.tolist()))
        counts = np.minimum(lengths, _SAMPLED_PER_FILE)
        owners = np.repeat(np.arange(len(files)), counts)
        places = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        sample = frame[starts[owners] + places * lengths[owners] // counts[owners]]
        self._batch.survey(sample)
        for name in names:
            had_reading = bool(self._batch.reading(name))
            suspects = self._suspects(sample[name], owners, files, chunk.separator)
            if edits := list(self._edits(frame, name, suspects, files, chunk.separator)):
                rows, cells = zip(*sorted(edits, key=lambda edit: edit[0][0]), strict=True)
                chunk = chunk.replace(name, np.concatenate(rows), pl.concat(cells))
            if not had_reading and self._batch.reading(name):
                self._separators[name] = chunk.separator
                separator, refusal = self._ambiguous.get(name, (chunk.separator, None))
                if refusal and separator != chunk.separator:
                    raise refusal
        return chunk

    def _suspects(
        self, sample: pl.Series, owners: np.ndarray, files: list[_FileRows], separator: str | None
    ) -> list[_FileRows]:
        """The files that may have another format than the batch, as unreadable cells in the sample show."""
        name, has_digit = sample.name, sample.alias("").str.contains(r"\d").fill_null(False).to_numpy()
        if not has_digit.any():
            return []
        if name not in self._separators:
            with suppress(AmbiguousFormat):
                self._batch.parse(sample.filter(owners == owners[has_digit.argmax()]))
        try:
            parsed = self._batch.parse(sample)
        except AmbiguousFormat as ambiguity:
            if self._batch.reading(name):
                return files
            self._ambiguous.setdefault(name, (separator, _refusal(files[0], ambiguity)))
            return []
        if 10 * parsed.values.count() >= has_digit.sum():
            self._separators.setdefault(name, separator)
        if name not in self._separators:
            return []  # codes or words
        if separator != self._separators[name] or name in self._disputed:
            return files
        odd = set() if parsed.unreadable is None else set(owners[parsed.unreadable.to_numpy() & has_digit])
        return [file for at, file in enumerate(files) if at in odd or (name, file.path) in self._rewritten]

    def _edits(
        self,
        frame: pl.DataFrame,
        name: str,
        suspects: list[_FileRows],
        files: list[_FileRows],
        separator: str | None,
    ) -> Iterator[tuple[np.ndarray, pl.Series]]:
        """Rows and their new text. Once two files have opposite formats, each file must show its own."""
        was_disputed = name in self._disputed
        for file in suspects:
            yield from self._edit(frame, name, file, separator)
        if name in self._disputed and not was_disputed:
            for file in sorted(set(files) - set(suspects)):
                yield from self._edit(frame, name, file, separator)

    def _edit(
        self, frame: pl.DataFrame, name: str, file: _FileRows, separator: str | None
    ) -> Iterator[tuple[np.ndarray, pl.Series]]:
        rows, is_same_kind = frame.slice(file.start, file.length), separator == self._separators[name]
        hint = self._hint if separator is None else "." if separator == "," else None
        own = self._rewritten.get((name, file.path)) or TextParser(self._options, decimal_hint=hint)
        own.survey(rows)
        kind, cells = self._batch.kind(name), rows[name]
        try:
            usual = self._batch.parse(cells, kind)
        except AmbiguousFormat:
            return  # the batch has no format yet to rewrite the file in
        try:
            values = own.parse(cells, kind).values.alias("")
        except AmbiguousFormat as ambiguity:
            is_readable = usual.unreadable is None or usual.values.count() > usual.unreadable.sum()
            if is_same_kind and is_readable and name not in self._disputed:
                return  # such as one day's file of a feed whose other days show the format
            raise _refusal(file, ambiguity) from None
        zones = {getattr(each.dtype, "time_zone", None) for each in (values, usual.values)}
        if own.unit(name) != self._batch.unit(name) or len(zones) > 1:
            return  # another currency or clock is not a matter of format, and is reported as unreadable
        if (
            is_same_kind
            and (name, file.path) not in self._rewritten
            and values.count() <= usual.values.count()
        ):
            return
        differing = (values.is_not_null() & values.ne_missing(usual.values.alias(""))).arg_true()
        if differing.is_empty():
            return
        if is_same_kind and len({self._batch.reading(name), own.reading(name)} - {None}) > 1:
            self._disputed.add(name)
        if not any(column == name for column, _ in self._rewritten):
            note = (
                f"{file.path} writes {name!r} in another format than the files before it, as in "
                f"{cells[differing[0]]!r}. The outputs have that column in one format."
            )
            if note not in self._notes:
                self._notes.append(note)
        self._rewritten[name, file.path] = own
        yield file.start + differing.to_numpy(), self._batch.format(values.gather(differing).alias(name))


def _refusal(file: _FileRows, ambiguity: AmbiguousFormat) -> DataError:
    return DataError(
        f"{file.path} may not have the format of the batch's other files. {ambiguity} "
        "The setting holds for every file, so check files that need different ones separately."
    )
