"""YAML -> plain data in which every scalar is still text, so that `no` and `1e3` mean what was typed."""

from pathlib import Path
from typing import Any

import webencodings
import yaml

from outlier_checks.common.errors import ConfigError
from outlier_checks.config.problems import Place, Problems

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000
DEEPEST = 20
_TOO_DEEP = f"nests deeper than the limit of {DEEPEST} levels, or an alias refers to itself"
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_tree(path: Path, problems: Problems) -> Any:
    text = _read_text(path)
    try:
        _refuse_deep_nesting(text, path)
        root = yaml.compose(text, Loader=_Loader)
    except yaml.YAMLError as error:
        raise ConfigError(_syntax_message(path, text, error)) from None
    if root is None:
        raise ConfigError(f"{path} is empty. Start it with 'rules:' and a line such as '  amount: auto'.")
    return _Converter(path, problems).convert(root, ())


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Is it a rules file?")
        # Text pasted from a web page brings no-break spaces, which YAML does not take for spaces.
        return webencodings.decode(data, "utf-8", errors="strict")[0].replace("\xa0", " ")
    except OSError as error:
        raise ConfigError(f"Cannot read the rules file {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: the text is not UTF-8. Save the rules file as UTF-8.") from None


def _refuse_deep_nesting(text: str, path: Path) -> None:
    """Composing recurses, so check the depth on the flat stream of events first."""
    depth = 0
    for event in yaml.parse(text, Loader=_Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST:
            raise ConfigError(f"{path} {_TOO_DEEP}.")


def _syntax_message(path: Path, text: str, error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"{path} is not valid YAML: {str(error).splitlines()[0]}."
    number = error.problem_mark.line
    line = [*text.splitlines(), "", ""][number]
    hint = "Check the indentation, and put quotes around a value that holds ': ', ' #' or brackets."
    if "\t" in line:
        hint = "Indent with spaces, not tabs."
    elif line.startswith("```"):
        hint = "Remove the ``` lines of the code fence."
    return f"{path}:{number + 1}: not valid YAML ({error.problem}). {hint}"


class _Converter:
    def __init__(self, path: Path, problems: Problems) -> None:
        self._path, self._problems, self._values = path, problems, 0

    def convert(self, node: yaml.Node, place: Place, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise ConfigError(f"{self._path} expands to more than the limit of {MAX_VALUES:,} values.")
        if depth > DEEPEST:
            raise ConfigError(f"{self._path} {_TOO_DEEP}.")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        return self._mapping(node, place, depth)

    def _mapping(self, node: yaml.Node, place: Place, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                self._problems.add(place, "a key must be a plain name.", line)
            elif key.value == "<<":
                bases = self.convert(value, place, depth + 1)
                for base in bases if isinstance(bases, list) else [bases]:
                    if isinstance(base, dict):
                        merged = base | merged
                    else:
                        self._problems.add(place, "<< takes an alias of a mapping, such as *common.", line)
            elif key.value in own:
                message = f"repeats the key on line {first_lines[key.value]}. Remove or rename one."
                self._problems.add((*place, key.value), message, line)
            else:
                first_lines[key.value] = self._problems.lines[(*place, key.value)] = line
                own[key.value] = self.convert(value, (*place, key.value), depth + 1)
        return merged | own
