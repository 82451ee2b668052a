"""The errors that users meet. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED = 40


class OutlierChecksError(Exception):
    """Base of every error that this package raises on purpose."""


class ConfigError(OutlierChecksError):
    """The rules, the baseline or the way they are used is wrong."""


class DataError(OutlierChecksError):
    """The input cannot be read or judged, or the output cannot be written."""


class ChecksFailed(OutlierChecksError):
    """The run failed, so it has no clean rows to pass on."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing where none is near."""
    folded = {option.strip().casefold(): option for option in known}
    nearest = get_close_matches(name.strip().casefold(), folded, n=1, cutoff=0.55)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def missing_columns(missing: Iterable[str], present: Iterable[object], source: str = "The data") -> DataError:
    names = [str(name) for name in present]
    listed = ", ".join(names[:_MAX_LISTED]) or "none"
    if len(names) > _MAX_LISTED:
        listed += f" and {len(names) - _MAX_LISTED} more"
    problems = [f"{source} has no column {name!r}.{did_you_mean(name, names)}" for name in missing]
    return DataError(f"{' '.join(problems)} Its columns are: {listed}.")
