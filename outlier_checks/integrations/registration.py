"""Registers our checks with pandera and GX once a program has imported both that library and this package.

Neither library discovers plugins, and importing them here would cost every other program seconds.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_ADAPTERS = {
    "pandera": "outlier_checks.integrations.pandera",
    "great_expectations": "outlier_checks.integrations.gx",
}


def register_when_imported() -> None:
    sys.meta_path.insert(0, _Watcher())
    for library in _ADAPTERS.keys() & sys.modules.keys():
        _register(library)


def _register(library: str) -> None:
    try:
        import_module(_ADAPTERS[library])
    except Exception as error:  # the library must stay usable, and saved rules then fail loudly by themselves
        warnings.warn(f"outlier_checks could not register with {library}: {error!r}", stacklevel=2)


@contextmanager
def _main_as_a_file() -> Iterator[None]:
    """GX imports `pyspark.sql.connect`. Without its extra and under `python -c`, that takes itself for a
    doctest and exits with code 0, so that a check that never ran would seem to pass."""
    main = vars(sys.modules["__main__"])
    has_file = "__file__" in main
    main.setdefault("__file__", "<string>")
    try:
        yield
    finally:
        if not has_file:
            del main["__file__"]


class _Watcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                with _main_as_a_file():
                    execute(module)
                _register(name)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
