"""Reads JSON Lines. Records stay text; a first pass finds every key and the type of its values.

Arrow parses flat records whose keys and types are already known, and the standard library parses the rest.
Polars' reader refuses the `NaN` that Python writes, and hides whether a column mixes text and numbers.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.json

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.cell_types import EXACT_IN_FLOAT, CellTypes, ColumnTypes
from outlier_checks.io.file_chunk import FileChunk, align_columns
from outlier_checks.io.formats import empty_file, require_file_type
from outlier_checks.io.header import Columns, normalize_name
from outlier_checks.io.jsonl.records import with_member, with_members
from outlier_checks.io.paths import WHOLE_NUMBER, InputPath
from outlier_checks.io.text_files import BLOCK_BYTES, SmallFiles, TextFile, joined, split_lines

MAX_KEYS = 20_000
MAX_DEPTH = 200
_FIRST_RECORDS = 200  # to learn the usual keys and types from
_SEARCHED_FOR_COMMAS = 50_000
_KEPT_CELLS = 20_000_000  # of wanted columns, so that most files are parsed only once
_ARROW_TYPES = {
    frozenset(): pa.null(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.string(),
}
_ONE_OBJECT = r"\A[ \t]*\{(?s:.*)\}[ \t\r\n]*\z"
_ARROW_BLOCK_BYTES = 2 << 20


@dataclass(frozen=True, eq=False, kw_only=True)
class JsonChunk(FileChunk):
    records: pl.Series  # each with its line end
    file: "JsonLinesFile"
    parsed: dict[int, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.records)

    def _read(self, positions: list[int]) -> list[pl.Series]:
        groups = [self.file.positions_of(position) for position in positions]
        columns = iter(self._read_keys([position for group in groups for position in group]))
        alike = ([next(columns) for _ in group] for group in groups)
        return [each[0] if len(each) == 1 else pl.select(pl.coalesce(each)).to_series() for each in alike]

    def _read_keys(self, positions: list[int]) -> list[pl.Series]:
        columns, keys = dict(self.parsed), self.file.keys
        if new := [position for position in positions if position not in columns]:
            types = self.file.types
            known_columns = self.file.known_columns(self.records)
            objects = [] if known_columns else _parse(self.records)
            for position in new:
                key = keys[position]
                columns[position] = (
                    known_columns[position]
                    if known_columns
                    else types.series(key, [one.get(key) for one in objects])
                )
        return [columns[position] for position in positions]

    def _absent(self, name: str) -> pl.Series:
        return self.file.types.series(self.columns.written[name], [None] * len(self))

    def _take(self, rows: Ints) -> Self:
        parsed = {position: column.gather(rows) for position, column in self.parsed.items()}
        return replace(self, records=self.records.gather(rows), parsed=parsed)

    def _replace(self, position: int, rows: Ints, values: pl.Series) -> Self:
        pairs = zip(self.records.gather(rows).to_list(), values.to_list(), strict=True)
        positions = self.file.positions_of(position)
        key, *aliases = (self.file.keys[at] for at in positions)
        edited = [with_member(record, key, value, aliases) for record, value in pairs]
        parsed = {at: column for at, column in self.parsed.items() if at not in positions}
        return replace(self, records=self.records.clone().scatter(rows, pl.Series(edited)), parsed=parsed)


class _Block(NamedTuple):
    records: pl.Series  # without blank lines
    lines: Ints
    share: float
    files: Ints | None = None  # the index of each record's file, where there are several


class JsonLinesFile:
    """An `InputFile`, which may stand for several small files that `add` accepted."""

    decimal_hint: Literal[".", ","] | None = "."

    def __init__(
        self,
        found: InputPath,
        wanted: Sequence[str],
        options: ReadOptions,
        types: ColumnTypes,
        block_bytes: int,
    ) -> None:
        self.path, self.types, self._options = found.path, types, options
        self.text = TextFile(found.path, options, block_bytes)
        self._kept: defaultdict[int, dict[str, pl.Series]] = defaultdict(dict)
        self._wanted = set(map(normalize_name, wanted))
        self._partitions = [found.partition(wanted)]
        self._files = SmallFiles(self.text)
        self.keys: list[str] = []
        self.columns: Columns  # known after `scan`
        self._aliases: dict[int, list[int]] = {}
        self._added_members = pl.Series(dtype=pl.String)  # for each file

    def add(self, found: InputPath) -> bool:
        """Take in a small file, this one first, if its first record has every wanted key."""
        partition = found.partition(list(self._wanted))
        is_first = found.path == self.path
        if is_first:
            self.text.learn_line_end(next(self.text.blocks(1)).data.partition(b"\n")[0].decode() + "\n")
        if not (is_first or self._files.paths) or list(partition) != list(self._partitions[0]):
            return False
        text = self.text.sibling_text(found.path) or b""
        line = text[: text.find(b"\n") + 1]
        if not line.startswith(b"{") or line.endswith(b"\r\n") != (self.text.style.line_end == "\r\n"):
            return False
        try:
            if not self._wanted <= set(map(normalize_name, [*json.loads(line), *partition])):
                return False
        except (ValueError, RecursionError):
            return False
        self._files.add(found.path, text)
        if not is_first:
            self._partitions.append(partition)
        return True

    def scan(self) -> None:
        """Find the columns, and refuse any line that is not a JSON object."""
        try:
            self._scan()
        except DataError:
            for path in self._files.paths:  # alone, so that the message names the right file
                JsonLinesFile(InputPath(path, path.parent), [], self._options, self.types, BLOCK_BYTES).scan()
            raise
        self._aliases = self._find_aliases()
        self._add_partitions()
        columns = Columns.of(self.path, self.keys, self._options)
        self.columns = columns.without([columns.names[at] for each in self._aliases.values() for at in each])

    def positions_of(self, position: int) -> list[int]:
        """The positions of all the keys that make up one column."""
        return [position, *self._aliases.get(position, [])]

    def _find_aliases(self) -> dict[int, list[int]]:
        """Keys that differ only in letter case or spaces are one column, unless a record has two of them."""
        by_name = defaultdict(list)
        for position, key in enumerate(self.keys):
            by_name[normalize_name(key)].append(position)
        groups = {name: positions for name, positions in by_name.items() if len(positions) > 1}
        together: set[str] = set()
        alone: defaultdict[str, set[str]] = defaultdict(set)
        for records, *_ in self._blocks() if groups else ():
            for keys in set(map(tuple, _parse(records))):
                counts = Counter(map(normalize_name, keys))
                for key in keys:
                    if counts[name := normalize_name(key)] > 1:
                        together.add(name)
                    else:
                        alone[name].add(key)
        for name in sorted(together & self._wanted):
            if len(alone[name]) > 1 and not self._options.repeated_header:
                one, other = sorted(alone[name])[:2]
                raise DataError(
                    f"{self.path} has records with the key {one!r}, with {other!r} and with both. If they "
                    "are one column, give them one name. If two, set `read: {repeated_header: first}`."
                )
        return {first: others for name, (first, *others) in groups.items() if name not in together}

    def _add_partitions(self) -> None:
        """Make keys of the `key=value` folders that hold the files."""
        stored = set(map(normalize_name, self.keys))
        if not (keys := [key for key in self._partitions[0] if normalize_name(key) not in stored]):
            return
        values = [{key: _partition_value(each[key]) for key in keys} for each in self._partitions]
        self.keys += keys
        for key in keys:
            self.types.learn(key, [each[key] for each in values])
        self._added_members = pl.Series([json.dumps(each, separators=(",", ":"))[1:-1] for each in values])

    def _blocks(self) -> Iterator[_Block]:
        if len(self._files.paths) > 1:
            yield from self._joined_blocks()
            return
        line = 1
        for block in self.text.blocks():
            records = split_lines(block.data)
            filled = records.str.contains(r"\S")
            yield _Block(records.filter(filled), line + np.flatnonzero(filled.to_numpy()), block.share)
            line += len(records)

    def _joined_blocks(self) -> Iterator[_Block]:
        for first, texts in self._files.blocks():
            records = split_lines(b"".join(texts))
            starts = np.cumsum([0, *map(len, texts[:-1])])
            first_rows = np.searchsorted(records.str.len_bytes().to_numpy().cumsum(), starts, "right")
            rows = np.flatnonzero(records.str.contains(r"\S").to_numpy())
            files = np.searchsorted(first_rows, rows, "right") - 1
            share = (first + len(texts)) / len(self._files.paths)
            yield _Block(records.gather(rows), 1 + rows - first_rows[files], share, first + files)

    def _scan(self) -> None:
        rows = kept_cells = 0
        for index, (records, lines, *_) in enumerate(self._blocks()):
            if len(records) and not rows:
                self.text.check_is_text(records[0])
                self.text.learn_line_end(records[0])
                self._learn(records[:_FIRST_RECORDS], lines[:_FIRST_RECORDS])
            rows += len(records)
            wanted = self._recognise(records)
            wanted = self._learn(records, lines) if wanted is None else wanted
            kept_cells += len(wanted) * len(records)
            if kept_cells <= _KEPT_CELLS:
                self._kept[index] = wanted
        if not rows:
            raise empty_file(self.path)

    def known_columns(self, records: pl.Series) -> list[pl.Series] | None:
        return _parse_with_arrow(records, {key: self.types[key] for key in self.keys})

    def _recognise(self, records: pl.Series) -> dict[str, pl.Series] | None:
        """The wanted columns, if the records are like the earlier ones."""
        if (known_columns := self.known_columns(records)) is None:
            return None
        columns = dict(zip(self.keys, known_columns, strict=True))
        for key, column in columns.items():
            if column.dtype == pl.Int64:
                self.types.learn(key, [column.min(), column.max()])
            elif column.dtype == pl.String:
                commas = column.filter(column.str.contains(",", literal=True))
                self.types.learn(key, commas.head(_SEARCHED_FOR_COMMAS).to_list())
        return {key: column for key, column in columns.items() if normalize_name(key) in self._wanted}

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
            if normalize_name(key) in self._wanted:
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
            problem = str(error)
            if isinstance(error, json.JSONDecodeError):
                problem = f"{error.msg} at character {error.colno}"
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
        for index, (records, lines, share, files) in enumerate(self._blocks()):
            parsed = {
                self.keys.index(key): column.cast(self.types[key].dtype)
                for key, column in self._kept[index].items()
                if not self.types[key].is_mixed
            }
            if len(members := self._added_members):
                records = with_members(records, members[0] if files is None else members.gather(files))
            rows = JsonChunk(
                path=self.path,
                columns=self.columns,
                lines=lines,
                records=records,
                file=self,
                parsed=parsed,
                files=None if files is None else self._files.names(files),
            )
            yield rows, share


def _partition_value(text: str | None) -> int | str | None:
    return int(text) if text and WHOLE_NUMBER.fullmatch(text) else text


def _parse(records: pl.Series) -> list[dict[str, Any]]:
    return json.loads(f"[{records.str.join(',').item()}]")


def _values_by_key(objects: list[dict[str, Any]], keys: list[str], wanted: set[str]) -> dict[str, list[Any]]:
    """One value for each record. In sparse records, keys that are not wanted have only their own values."""
    if len(keys) * len(objects) <= 8 * sum(map(len, objects)):
        return {key: [one.get(key) for one in objects] for key in keys}
    values = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, objects)):
        values[key].append(value)
    return values | {key: [one.get(key) for one in objects] for key in keys if normalize_name(key) in wanted}


def open_json_lines(
    found: Sequence[InputPath], wanted: Sequence[str], options: ReadOptions, block_bytes: int
) -> list[JsonLinesFile]:
    types = ColumnTypes(options.decimal)
    files: list[JsonLinesFile] = []
    for file in found:
        if not files or not files[-1].add(file):
            require_file_type(file.path, "jsonl", found[0].path)
            files.append(JsonLinesFile(file, wanted, options, types, block_bytes))
            if len(found) > 1:
                files[-1].add(file)
    for each in files:
        each.scan()
    align_columns(files, wanted)
    return files


def _parse_with_arrow(records: pl.Series, known: Mapping[str, CellTypes]) -> list[pl.Series] | None:
    """A column for each known key, or None if the records hold a new key, a new type or nested values."""
    if not known or any(each.types not in _ARROW_TYPES or each.is_mixed for each in known.values()):
        return None
    data = joined(records)
    is_sparse = len(known) * len(records) >= len(data)
    if is_sparse or not records.str.contains(_ONE_OBJECT).all():
        return None
    try:
        schema = pa.schema([(key, _ARROW_TYPES[each.types]) for key, each in known.items()])
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=_ARROW_BLOCK_BYTES),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # an escape can spell half of an emoji
    except (pa.ArrowException, UnicodeError):
        return None
    if table.num_rows != len(records):
        return None
    # Given the column itself, Polars would import pyarrow.compute.
    columns = [
        pl.Series(SimpleNamespace(__arrow_c_stream__=column.__arrow_c_stream__)).cast(each.dtype).rechunk()
        for column, each in zip(table.columns, known.values(), strict=True)
    ]
    # Arrow rounds a huge integer among floats, and takes more spellings of NaN than Python does.
    floats = (column for column in columns if column.dtype == pl.Float64)
    return columns if all((column.abs() < EXACT_IN_FLOAT).all() for column in floats) else None
