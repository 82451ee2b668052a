"""Stop a write before each line of the code that does it, in turn, and print what was left each time.

Run as a program, because it forks, which a process that has used Polars must not.
"""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import filelock  # noqa: F401  (imported once, not in every child)
import runs

from outlier_checks.io import atomic
from outlier_checks.store import run_writer


def stop_at(step, signal_number):
    steps = itertools.count()
    traced = {atomic.__file__, run_writer.__file__, runs.__file__}

    def trace(frame, event, _):
        if frame.f_code.co_filename not in traced:
            return None
        if event == "line" and next(steps) == step:
            os.kill(os.getpid(), signal_number)
        return trace

    sys.settrace(trace)


def state(path):
    if not path.exists():
        return None
    return runs.found(path) if path.is_dir() else path.read_text()


def main(folder, kind, signal_name):
    write = runs.write_file if kind == "file" else runs.write_run
    if kind == "two renames":
        run_writer._exchange = lambda *paths: False
    os.fsync = lambda descriptor: None  # only a power cut could tell, and it is slow
    signal.signal(signal.SIGINT, signal.default_int_handler)
    out = Path(folder) / "out"
    for step in itertools.count():
        write(out, "old")
        if (child := os.fork()) == 0:
            code = 1
            try:
                stop_at(step, signal.Signals[signal_name])
                write(out, "new")
                sys.settrace(None)
                code = 0
            finally:
                os._exit(code)
        finished = os.waitpid(child, 0)[1] == 0
        left = state(out)
        runs.write_file(out.with_name("next"), "next")
        print(json.dumps({"left": left, "tidied": state(out), "names": runs.names(out.parent)}))
        if finished:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
