"""Where something is stored: a local path, or the URL of a remote store or a database."""

import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from outlier_checks.common.errors import ConfigError

Location = Path | str
"""A string is always a URL."""

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.:-]+):/")  # one letter is a drive; Path turns :// into :/
_PASSWORD = re.compile(r"(:/+[^/:@\s]*:)(\S*|[^/@\n]*)(?=@)")
_QUERY_SECRET = re.compile(
    r"([?&;][\w-]*(?:password|pwd|secret|token|key|sig|credential)[\w-]*=)([^&;\s]*)", re.IGNORECASE
)
_USER_TOKEN = re.compile(r"(https?:/+)([^/:@\s]+)(?=@)")
_KEYWORD_PASSWORD = re.compile(r"""([\s'"]password\s*=\s*)('[^']*'|[^\s'"]*)""", re.IGNORECASE)  # in SQL
# Each pattern matches the text before a secret, and then the secret.
_SECRETS = (_PASSWORD, _QUERY_SECRET, _USER_TOKEN, _KEYWORD_PASSWORD)


def is_url(place: str | os.PathLike[str]) -> bool:
    return _SCHEME.match(str(place)) is not None


def location(place: Any) -> Location:
    """A `Path`, or the URL as a string."""
    if not isinstance(place, str | os.PathLike):
        raise ValueError(f"expected a path or a URL, not {without_credentials(repr(place)):.80}.")
    if local := re.fullmatch(r"file:(?://(?:localhost)?)?(?:/(?=[A-Za-z]:)|(?=/))(.+)", str(place)):
        return Path(unquote(local[1]))
    return str(place) if is_url(place) else Path(place).expanduser()


def child(folder: Location, name: str) -> Location:
    """`folder / name`, for a URL too."""
    return folder / name if isinstance(folder, Path) else f"{folder.rstrip('/')}/{name}"


def without_credentials(text: object, url: str = "") -> str:
    """A location, or a message that may quote one, with passwords and tokens masked.

    The secrets in `url` are also masked where they stand alone, as they may in a driver's error.
    """
    shown = str(text)
    for pattern in _SECRETS:
        for _, secret in pattern.findall(url):
            for form in filter(None, (secret, unquote(secret))):
                shown = re.sub(rf"(?<!\w){re.escape(form)}(?![\w:])", "***", shown)
        shown = pattern.sub(r"\1***", shown)
    return shown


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
