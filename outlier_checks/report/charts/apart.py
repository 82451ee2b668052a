"""A painter in a process of its own, so that matplotlib loads while the data is checked.

A thread gains nothing, since importing and painting hold the GIL.
"""

import gc
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from subprocess import DEVNULL, PIPE, Popen

from outlier_checks.report.charts.spec import Painter, Sketch


def painter_here() -> Painter:
    from outlier_checks.report.charts.renderer import Easel

    return Easel().svg


@contextmanager
def painter_apart() -> Iterator[Painter]:
    """The process ends with its input, so it never outlives a run, even one that is killed."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
    stand_in = cache(painter_here)

    def paint(sketch: Sketch, name: str) -> str:
        assert process.stdin and process.stdout
        try:
            pickle.dump((sketch, name), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):  # if the chart is to blame, this shows why
            process.kill()
            process.wait()
            return stand_in()(sketch, name)

    try:
        yield paint
    finally:
        with suppress(OSError):
            process.communicate()


if __name__ == "__main__":
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    painter = painter_here()
    with suppress(EOFError):
        while True:
            pickle.dump(painter(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
    os._exit(0)  # the run is waiting, and there is nothing to tidy
