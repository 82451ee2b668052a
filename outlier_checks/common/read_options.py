"""The `read:` section: settings for what cannot be detected from a file."""

import codecs
from typing import Annotated, Any, Literal

import webencodings
from pydantic import BeforeValidator, Field, field_validator

from outlier_checks.common.value_types import Count, Settings

_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|"}


def find_encoding(name: str) -> webencodings.Encoding:
    """By its name on the web or in Python. The web's wins: its `shift_jis` is what Windows really writes."""
    if known := webencodings.lookup(name):
        return known
    "".encode(name)  # LookupError for codecs that are not for text, such as base64
    codec = codecs.lookup(name)
    return webencodings.lookup(codec.name.removesuffix("-sig")) or webencodings.Encoding(codec.name, codec)


def _parse_separator(value: Any) -> str:
    separator = _SEPARATOR_NAMES.get(str(value).lower(), str(value))
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '" \r\n':
        raise ValueError(f'{value!r} is not a separator. Write one character in quotes, such as ";", or tab.')
    return separator


class ReadOptions(Settings):
    """How to read text and workbooks."""

    encoding: str = Field("utf-8", description="Used where the file has no byte-order mark.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of numbers in text.")
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="Whether 01/02/2024 is the 1st of February or the 2nd of January."
    )
    separator: Annotated[str, BeforeValidator(_parse_separator)] | None = Field(
        None, description="One character, or tab. Comma, semicolon, tab and pipe are found without it."
    )
    header_line: Count | None = Field(
        None, description="The line or worksheet row, from 1, that holds the column names."
    )
    columns: tuple[str, ...] | None = Field(
        None, min_length=1, description="The column names of separated text that has no header."
    )
    short_rows: Literal["pad"] | None = Field(
        None, description="Accept rows of separated text that leave off their empty last cells."
    )
    multiline: bool | None = Field(
        None, description="Whether a quoted cell may hold line breaks. If false, an unclosed quote is text."
    )
    sheet: str | None = Field(None, description="The name of the worksheet that holds the table.")
    repeated_header: Literal["first", "last"] | None = Field(
        None, description="Which column a rule means where the header has its name more than once."
    )
    totals: Literal["skip", "data"] | None = Field(
        None, description="Whether a row at the end that looks like totals is left out or checked as data."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            find_encoding(name)
        except (LookupError, ValueError):
            raise ValueError(
                f"{name!r} is not an encoding. Write one such as utf-8, cp1252, latin-1, cp949 or shift_jis."
            ) from None
        return name
