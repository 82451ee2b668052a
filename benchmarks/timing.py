"""Times rival ways of doing one job in one run, and prints them as a Markdown table."""

import gc
import time
from collections.abc import Callable, Mapping


def race(title: str, runners: Mapping[str, Callable[[], object]], rounds: int = 3, same: bool = True) -> None:
    """Print each runner's best time, and its ratio to the first, which is ours.

    With `same`, all runners must return equal answers. They take turns, so that noise hits them alike.
    """
    best = dict.fromkeys(runners, float("inf"))
    answers = {}
    for _ in range(rounds):
        for name, runner in runners.items():
            gc.collect()
            start = time.perf_counter()
            answers[name] = runner()
            best[name] = min(best[name], time.perf_counter() - start)
    ours = next(iter(runners))
    if same and (others := [name for name in runners if answers[name] != answers[ours]]):
        raise AssertionError(f"{title}: {others} disagree with {ours}")
    print(f"\n### {title}\n\n| Tool | Seconds | Against ours |\n|---|---:|---:|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds:.4g} | {seconds / best[ours]:.2f}x |", flush=True)
