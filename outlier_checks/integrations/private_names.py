"""Looks up the private names of pandera and GX, and refuses a version that lacks one."""

import pkgutil
from importlib.metadata import version
from typing import Any


def private_name(path: str) -> Any:
    """The object at `module:attribute`."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        library = path.partition(".")[0]
        raise ImportError(
            f"outlier-checks does not work with {library} {version(library)}, which has no {path}. "
            f"Upgrade both: pip install --upgrade outlier-checks {library}"
        ) from error
