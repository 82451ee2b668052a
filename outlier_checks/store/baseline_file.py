"""Loads and saves baselines."""

from os import PathLike
from pathlib import Path
from typing import Self

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import Location, location, without_credentials
from outlier_checks.engine.baseline.json_format import FORMAT
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.io.atomic import replacing_file
from outlier_checks.io.remote import Remote


class Baseline(BaselineState):
    """What the rules learnt from history. Get one from `Checks.fit` or `Baseline.load`."""

    @classmethod
    def of(cls, state: BaselineState) -> Self:
        return cls(**vars(state))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """From a path, or from a URL such as `s3://lake/baseline.json`."""
        place = location(path)
        shown = place if isinstance(place, Path) else without_credentials(place)
        if (content := _read(place)) is None:
            raise ConfigError(
                f"The baseline {shown} does not exist. "
                f"Make it with: outlier-checks fit RULES HISTORY --out {shown}"
            )
        return cls.from_json(content, shown)

    def save(self, path: str | PathLike[str]) -> None:
        """The file is the whole old baseline or the whole new one, whatever happens."""
        place = location(path)
        start = _read(place, 200) if isinstance(place, str) or place.is_file() else None
        if start and start.strip() and FORMAT.encode() not in start:
            raise ConfigError(
                f"{without_credentials(place)} exists and is not a baseline, so it is left alone. "
                "Choose another path."
            )
        with replacing_file(place) as temporary:
            temporary.write_bytes(self.to_json().encode())


def _read(place: Location, size: int | None = None) -> bytes | None:
    """The file, or its first `size` bytes. None if it does not exist."""
    if isinstance(place, str):
        return Remote(place, "open the baseline").read(size=size)
    try:
        with place.open("rb") as file:
            return file.read(size)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read the baseline {place}: {error.strerror}.") from None
