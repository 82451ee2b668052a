"""Edits the members of a JSON object, with the rest of its text left as it was typed."""

import json
import math
import re
from collections.abc import Container
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from outlier_checks.io.cell_types import text_of

_DECODE = json.JSONDecoder().raw_decode
_BETWEEN = re.compile(r"[\s,:]*")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class _Member(NamedTuple):
    key: str
    value: Any
    start: int
    value_start: int
    end: int


def _members(record: str) -> list[_Member]:
    """The members and their positions in a record that is known to be a valid object."""

    def skip(position: int) -> int:
        return _BETWEEN.match(record, position).end()  # type: ignore[union-attr]

    members = []
    start = skip(record.index("{") + 1)
    while record[start] != "}":
        key, key_end = _DECODE(record, start)
        value_start = skip(key_end)
        value, end = _DECODE(record, value_start)
        members.append(_Member(key, value, start, value_start, end))
        start = skip(end)
    return members


def with_member(record: str, key: str, value: Any, aliases: Container[str] = ()) -> str:
    """The record with this value under `key`, or under whichever of its `aliases` the record uses."""
    members = _members(record)
    for member in reversed(members):  # of a repeated key, the last one counts
        if member.key == key or member.key in aliases:
            return record[: member.value_start] + _as_json(value, member.value) + record[member.end :]
    end = record.rindex("}")
    return f"{record[:end]}{',' if members else ''}{json.dumps(key)}:{_as_json(value, None)}{record[end:]}"


def with_members(records: pl.Series, members: pl.Series | str) -> pl.Series:
    """The records with JSON text such as `"a":1,"b":2` added at the end of each object."""
    closing = records.str.extract(r"(\s*\}\s*)\z")
    longer = records.str.strip_suffix(closing) + "," + members + closing
    return longer.str.replace(r"\A(\s*\{),", "${1}")  # `{}` needs no comma


def without_members(record: str, keys: Container[str]) -> str:
    members = _members(record)
    if not members:
        return record
    # Each member that stays keeps the comma and spaces before it, except the first.
    kept = [index for index, member in enumerate(members) if member.key not in keys]
    starts = [members[index].start if index == kept[0] else members[index - 1].end for index in kept]
    inside = "".join(record[start : members[index].end] for start, index in zip(starts, kept, strict=True))
    return record[: members[0].start] + inside + record[members[-1].end :]


def _as_json(value: Any, old: Any) -> str:
    if isinstance(value, str) and type(old) in (int, float):  # from a column that mixes numbers and text
        number = value.replace(",", ".")
        if _NUMBER.fullmatch(number):
            return number
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, float) and type(old) is int and math.isfinite(value) and value.is_integer():
        value = int(value)
    return json.dumps(value, ensure_ascii=False, default=text_of)
