"""Times rival ways of doing one job in one run, and prints them as a Markdown table."""

import compileall
import gc
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path


def best_times(
    runners: Mapping[str, Callable[[], object]], rounds: int, same: bool = True
) -> dict[str, float]:
    """Each runner's best time. They take turns, so that noise hits them alike.

    With `same`, all runners must return equal answers.
    """
    best = dict.fromkeys(runners, float("inf"))
    answers = {}
    for _ in range(rounds):
        for name, runner in runners.items():
            gc.collect()
            start = time.perf_counter()
            answers[name] = runner()
            best[name] = min(best[name], time.perf_counter() - start)
    first = next(iter(runners))
    if same and (others := [name for name in runners if answers[name] != answers[first]]):
        raise AssertionError(f"{others} disagree with {first}")
    return best


def race(title: str, runners: Mapping[str, Callable[[], object]], rounds: int = 3, same: bool = True) -> None:
    """Print each runner's best time, and its ratio to the first, which is ours."""
    best = best_times(runners, rounds, same)
    ours = next(iter(best.values()))
    print(f"\n### {title}\n\n| Tool | Seconds | Against ours |\n|---|---:|---:|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds:.4g} | {seconds / ours:.2f}x |", flush=True)


@cache
def _compile_package() -> None:
    """As pip does on installing it. Where Python writes no bytecode, each start would compile it again."""
    compileall.compile_dir(Path(__file__).parents[1] / "outlier_checks", quiet=1)


def cli(*arguments: object) -> bytes:
    """What the command prints, in a process of its own."""
    _compile_package()
    command = [sys.executable, "-m", "outlier_checks", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout
