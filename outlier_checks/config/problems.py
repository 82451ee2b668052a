"""Collects everything that is wrong with a rules file, to report it all at once."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.common.value_types import Settings

Place = tuple[str | int, ...]
_Settings = TypeVar("_Settings", bound=Settings)

_MAX_SHOWN = 50
_EXPECTED = {
    "model_type": "settings, such as {key: value}",
    "dict_type": "settings, such as {key: value}",
    "tuple_type": "a name or a list of names",
    "string_type": "text",
    "path_type": "a path",
    "int_from_float": "a whole number",
}


class Problems:
    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[Place, int] = {}
        self._found: list[tuple[int, str]] = []

    def add(self, place: Place, message: str, line: int | None = None) -> None:
        known = (self.lines.get(place[:length]) for length in range(len(place), 0, -1))
        line = line or next(filter(None, known), 1 if self.lines else 0)
        parts = [f"{self.source}:{line}" if line else "", ".".join(map(str, place)), message]
        self._found.append((line, ": ".join(filter(None, parts))))

    def unknown_key(self, place: Place, known: Iterable[str]) -> None:
        known = list(known)
        if str(place[-1]).isdecimal():
            self.add(place, "unknown key. If it is part of a number, write 1.5 or 1500, with no comma.")
            return
        self.add(place, f"unknown key.{did_you_mean(str(place[-1]), known)} Known here: {', '.join(known)}.")

    def build(self, model: type[_Settings], values: Mapping[str, Any], place: Place) -> _Settings | None:
        """The model from its valid settings, so that later checks can go on; None if it cannot be had."""
        try:
            return model.model_validate(values)
        except ValidationError as error:
            details = error.errors()
        for detail in details:
            self._add_detail(model, detail, place)
        valid = {key: value for key, value in values.items() if all(d["loc"][:1] != (key,) for d in details)}
        try:
            return model.model_validate(valid)
        except ValidationError:
            return None

    def _add_detail(self, model: Any, detail: ErrorDetails, place: Place) -> None:
        place, given = (*place, *detail["loc"]), detail["input"]
        match detail["type"]:
            case "extra_forbidden":
                for step in detail["loc"][:-1]:
                    annotation = model.model_fields[step].annotation
                    model = next(iter(getattr(annotation, "__args__", [annotation])))
                return self.unknown_key(place, model.model_fields)
            case "missing":
                message = "is missing. Add it."
            case _ if given is None:
                message = "has no value. Give one, or remove the key."
            case "value_error":
                message = str(detail["ctx"]["error"])
            case "literal_error":
                expected = detail["ctx"]["expected"]
                hint = did_you_mean(str(given), re.findall("'(.*?)'", expected))
                message = f"{given!r} is not allowed.{hint} Use {expected}."
            case kind if kind in _EXPECTED:
                message = f"expected {_EXPECTED[kind]}, not {given!r:.80}."
            case _:
                message = f"{detail['msg'].replace('Input should', 'must')}, not {given!r:.80}."
        return self.add(place, message)

    def raise_any(self) -> None:
        found = [text for _, text in sorted(dict.fromkeys(self._found), key=lambda problem: problem[0])]
        if len(found) == 1:
            raise ConfigError(found[0])
        if found:
            more = [f"and {len(found) - _MAX_SHOWN} more"] if len(found) > _MAX_SHOWN else []
            heading = f"{len(found)} problems in {self.source}:"
            raise ConfigError("\n  ".join([heading, *found[:_MAX_SHOWN], *more]))
