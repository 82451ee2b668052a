"""Where something is stored: a local path, or the URL of a remote store or a database."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from outlier_checks.common.errors import ConfigError

Location = Path | str
"""A string is always a URL."""

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.:-]+):/")  # one letter is a drive; Path turns :// into :/
_PASSWORD = re.compile(r"(://[^/:@\s]*):\S*@")
_QUERY_SECRET = re.compile(
    r"([?&;][\w-]*(?:password|pwd|secret|token|key|sig)[\w-]*=)[^&;\s]*", re.IGNORECASE
)


def is_url(place: str | os.PathLike[str]) -> bool:
    return _SCHEME.match(str(place)) is not None


def location(place: Any) -> Location:
    if not isinstance(place, str | os.PathLike):
        raise ValueError(f"expected a path or a URL, not {place!r:.80}.")
    return str(place) if is_url(place) else Path(place).expanduser()


def without_credentials(text: object) -> str:
    """A location, or a message that may quote one, with passwords and tokens masked."""
    return _QUERY_SECRET.sub(r"\1***", _PASSWORD.sub(r"\1:***@", str(text)))


def local_path(place: str | os.PathLike[str], what: str) -> Path:
    """Refuses a URL, which `Path` would take for a folder named after its scheme."""
    if is_url(place):
        raise ConfigError(f"{what} must be a local path, but {without_credentials(place)} is a URL.")
    return Path(place).expanduser()


LocationSetting = Annotated[
    Location,
    PlainValidator(location),
    PlainSerializer(without_credentials),
    WithJsonSchema({"type": "string"}),
]
