"""Text and progress on the terminal."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from outlier_checks.common.errors import DataError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def echo(text: str, stream: TextIO | None = None) -> None:
    """Print text that may hold users' cells: control codes in them must not drive the terminal."""
    stream = stream or sys.stdout
    try:
        print(_CONTROL.sub(lambda sign: repr(sign[0])[1:-1], text), file=stream, flush=True)
    except OSError:  # the reader has left or the disk is full, which must not change the exit code
        _discard(stream)


def write_output(text: str) -> None:
    """A command's result, which is usually sent to a file. So it is UTF-8 whatever the terminal is."""
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    except OSError as error:
        _discard(sys.stdout)
        raise DataError(f"Cannot write to standard output: {error.strerror}.") from None


def _discard(stream: TextIO) -> None:
    """Or Python would try to flush the stream again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def showing_progress(
    bar_after: float = 1.0, log_every: float = 5.0
) -> Iterator[Callable[[str, float], None]]:
    """Progress on standard error: a bar on a terminal, and plain lines in a log. The delays are seconds."""
    last = time.monotonic()
    bar: Any = None

    def log(stage: str, done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= log_every:
            last = time.monotonic()
            echo(f"{stage}: {done:.0%}", sys.stderr)

    def draw(stage: str, done: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - last >= bar_after:
            from rich.console import Console
            from rich.progress import Progress

            bar = cleanup.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(stage, total=1)
        if bar is not None:
            if bar.tasks[0].description != stage:
                bar.reset(bar.task_ids[0], description=stage)
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as cleanup:
        yield draw if sys.stderr and sys.stderr.isatty() else log
