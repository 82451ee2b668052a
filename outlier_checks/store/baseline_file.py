"""Loads and saves baselines."""

from os import PathLike
from pathlib import Path
from typing import Self

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import local_path
from outlier_checks.engine.baseline.json_format import FORMAT
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.io.atomic import replacing_file


class Baseline(BaselineState):
    """What the rules learnt from history. Get one from `Checks.fit` or `Baseline.load`."""

    @classmethod
    def of(cls, state: BaselineState) -> Self:
        return cls(**vars(state))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        path = local_path(path, "A baseline")
        try:
            return cls.from_json(path.read_bytes(), path)
        except FileNotFoundError:
            raise ConfigError(
                f"The baseline {path} does not exist. "
                f"Make it with: outlier-checks fit RULES HISTORY --out {path}"
            ) from None
        except OSError as error:
            raise ConfigError(f"Cannot read the baseline {path}: {error.strerror}.") from None

    def save(self, path: str | PathLike[str]) -> None:
        """The file is the whole old baseline or the whole new one, whatever happens."""
        path = local_path(path, "A baseline")
        if path.is_file() and not _is_baseline_or_empty(path):
            raise ConfigError(
                f"{path} exists and is not a baseline, so it is left alone. Choose another path."
            )
        with replacing_file(path) as temporary:
            temporary.write_bytes(self.to_json().encode())


def _is_baseline_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(200)
    return not start.strip() or FORMAT.encode() in start
