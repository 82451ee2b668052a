"""Reading JSON Lines. Records stay text; one survey finds every key and the type of its values.

The standard library parses whatever is not yet familiar: Polars' reader refuses the `NaN` that Python writes,
and does not tell a column of text from one that mixes text and numbers.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.cell_types import ColumnTypes
from outlier_checks.io.file_chunk import FileChunk, join_parts
from outlier_checks.io.formats import empty_file
from outlier_checks.io.header import Columns, fold
from outlier_checks.io.jsonl.columns import familiar_columns
from outlier_checks.io.jsonl.records import with_member
from outlier_checks.io.text_files import TextFile, split_lines

MAX_KEYS = 20_000
MAX_DEPTH = 200
_FIRST_RECORDS = 200  # to learn the usual keys and types from
_SEARCHED_FOR_COMMAS = 50_000
_KEPT_CELLS = 20_000_000  # of wanted columns, so that most files are parsed only once


@dataclass(frozen=True, eq=False, kw_only=True)
class JsonChunk(FileChunk):
    records: pl.Series  # each with its line end
    file: "JsonLinesFile"
    parsed: dict[int, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.records)

    def _read(self, positions: list[int]) -> list[pl.Series]:
        columns, keys = dict(self.parsed), self.file.keys
        if new := [position for position in positions if position not in columns]:
            types = self.file.types
            familiar = self.file.familiar(self.records)
            objects = [] if familiar else _parse(self.records)
            for position in new:
                key = keys[position]
                columns[position] = (
                    familiar[position] if familiar else types.series(key, [one.get(key) for one in objects])
                )
        return [columns[position] for position in positions]

    def _absent(self, name: str) -> pl.Series:
        return self.file.types.series(self.columns.written[name], [None] * len(self))

    def _take(self, rows: Ints) -> Self:
        parsed = {position: column.gather(rows) for position, column in self.parsed.items()}
        return replace(self, records=self.records.gather(rows), parsed=parsed)

    def _replace(self, position: int, rows: Ints, values: pl.Series) -> Self:
        pairs = zip(self.records.gather(rows).to_list(), values.to_list(), strict=True)
        edited = [with_member(record, self.file.keys[position], value) for record, value in pairs]
        parsed = {at: column for at, column in self.parsed.items() if at != position}
        return replace(self, records=self.records.clone().scatter(rows, pl.Series(edited)), parsed=parsed)


class JsonLinesFile:
    decimal_hint: Literal[".", ","] | None = "."

    def __init__(
        self, path: Path, wanted: Sequence[str], options: ReadOptions, types: ColumnTypes, block_bytes: int
    ) -> None:
        self.path, self.types = path, types
        self.text = TextFile(path, options, block_bytes)
        self._kept: defaultdict[int, dict[str, pl.Series]] = defaultdict(dict)
        self._wanted = set(map(fold, wanted))
        self.keys: list[str] = []
        self._survey()
        self.columns = Columns.of(path, self.keys, options)

    def _blocks(self) -> Iterator[tuple[pl.Series, Ints, float]]:
        line = 1
        for block in self.text.blocks():
            records = split_lines(block.data)
            filled = records.str.contains(r"\S")
            yield records.filter(filled), line + np.flatnonzero(filled.to_numpy()), block.share
            line += len(records)

    def _survey(self) -> None:
        rows = kept_cells = 0
        for index, (records, lines, _) in enumerate(self._blocks()):
            if len(records) and not rows:
                self.text.check_is_text(records[0])
                self.text.learn_line_end(records[0])
                self._learn(records[:_FIRST_RECORDS], lines[:_FIRST_RECORDS])
            rows += len(records)
            wanted = self._recognise(records)
            wanted = self._learn(records, lines) if wanted is None else wanted
            if (kept_cells := kept_cells + len(wanted) * len(records)) <= _KEPT_CELLS:
                self._kept[index] = wanted
        if not rows:
            raise empty_file(self.path)

    def familiar(self, records: pl.Series) -> list[pl.Series] | None:
        return familiar_columns(records, {key: self.types[key] for key in self.keys})

    def _recognise(self, records: pl.Series) -> dict[str, pl.Series] | None:
        """The wanted columns, if the records are like the earlier ones."""
        if (familiar := self.familiar(records)) is None:
            return None
        columns = dict(zip(self.keys, familiar, strict=True))
        for key, column in columns.items():
            if column.dtype == pl.Int64:
                self.types.learn(key, [column.min(), column.max()])
            elif column.dtype == pl.String:
                commas = column.filter(column.str.contains(",", literal=True))
                self.types.learn(key, commas.head(_SEARCHED_FOR_COMMAS).to_list())
        return {key: column for key, column in columns.items() if fold(key) in self._wanted}

    def _learn(self, records: pl.Series, lines: Ints) -> dict[str, pl.Series]:
        """Note new keys and types. Returns the wanted columns."""
        objects = self._checked(records, lines)
        used = list(dict.fromkeys(chain.from_iterable(objects)))
        self.keys = list(dict.fromkeys([*self.keys, *used]))
        if len(self.keys) > MAX_KEYS:
            raise DataError(
                f"{self.path} has over {MAX_KEYS:,} different keys, which is the limit. Keys are column "
                "names: move the ones that are data, such as ids, into values."
            )
        wanted = {}
        for key, values in _values_by_key(objects, used, self._wanted).items():
            types = self.types.learn(key, values)
            if fold(key) in self._wanted:
                wanted[key] = types.series(values, None)
        return wanted

    def _checked(self, records: pl.Series, lines: Ints) -> list[dict[str, Any]]:
        for row in (records.str.count_matches(r"[\[{]") > MAX_DEPTH).arg_true():
            self._check_depth(records[row], lines[row])
        try:
            objects = _parse(records)
            if len(objects) == len(records) and set(map(type, objects)) <= {dict}:
                return objects
        except ValueError:
            pass
        return [self._one(record, line) for record, line in zip(records, lines, strict=True)]

    def _one(self, record: str, line: int) -> dict[str, Any]:
        fix = "JSON Lines has one whole object on each line, with no commas or comments between the lines."
        if record.lstrip().startswith("["):
            raise DataError(f"{self.path}, line {line}: this is a JSON array. {fix} `jq -c '.[]'` converts.")
        try:
            value = json.loads(record.rstrip("\r\n"))
        except ValueError as error:
            problem = (
                f"{error.msg} at character {error.colno}"
                if isinstance(error, json.JSONDecodeError)
                else error
            )
            raise DataError(
                f"{self.path}, line {line}: not valid JSON ({problem}). {fix} "
                f"The line starts: {record.strip()[:80]!r}"
            ) from None
        if not isinstance(value, dict):
            raise DataError(f"{self.path}, line {line}: {record.strip()[:80]} is not an object. {fix}")
        return value

    def _check_depth(self, record: str, line: int) -> None:
        outside_text = pl.Series([record]).str.replace_all(r'"(?:[^"\\]|\\.)*"|[^\[\]{}"]+', "").item()
        signs = np.frombuffer(outside_text.encode(), np.uint8)
        steps = np.isin(signs, list(b"[{")).astype(np.int32) - np.isin(signs, list(b"]}"))
        if steps.cumsum().max(initial=0) > MAX_DEPTH:
            raise DataError(
                f"{self.path}, line {line}: values nest over {MAX_DEPTH} deep, the limit. Flatten them."
            )

    def read(self, only_wanted: bool) -> Iterator[tuple[JsonChunk, float]]:
        for index, (records, lines, share) in enumerate(self._blocks()):
            parsed = {
                self.keys.index(key): column.cast(self.types[key].dtype)
                for key, column in self._kept[index].items()
                if not self.types[key].is_mixed
            }
            rows = JsonChunk(
                path=self.path, columns=self.columns, lines=lines, records=records, file=self, parsed=parsed
            )
            yield rows, share


def _parse(records: pl.Series) -> list[dict[str, Any]]:
    return json.loads(f"[{records.str.join(',').item()}]")


def _values_by_key(objects: list[dict[str, Any]], keys: list[str], wanted: set[str]) -> dict[str, list[Any]]:
    """One value for each record. In sparse records, keys that are not wanted have only their own values."""
    if len(keys) * len(objects) <= 8 * sum(map(len, objects)):
        return {key: [one.get(key) for one in objects] for key in keys}
    values = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, objects)):
        values[key].append(value)
    return values | {key: [one.get(key) for one in objects] for key in keys if fold(key) in wanted}


def open_json_lines(
    paths: Sequence[Path], wanted: Sequence[str], options: ReadOptions, block_bytes: int
) -> list[JsonLinesFile]:
    types = ColumnTypes(options.decimal)
    files = [JsonLinesFile(path, wanted, options, types, block_bytes) for path in paths]
    join_parts(files, wanted)
    return files
