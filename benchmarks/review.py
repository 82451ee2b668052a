"""Times the review page's server with 100,000 quarantined rows: python -m benchmarks.review [RUNS]

The rows lie in 365 nightly runs. With fewer RUNS there are fewer rows in proportion.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from outlier_checks.review import open_runs
from outlier_checks.review.web.app import create_app

NIGHTS, SHOPS, ROWS_OF_A_SHOP, QUARANTINED_A_NIGHT = 365, 20, 300, 274
TOKEN = {"token": "token"}


@contextmanager
def timed(step: str) -> Iterator[None]:
    start, processor = time.perf_counter(), time.process_time()
    yield
    print(
        f"| {step} | {time.perf_counter() - start:.3f} | {time.process_time() - processor:.3f} |", flush=True
    )


def sales(night: int) -> pl.DataFrame:
    random, rows = np.random.default_rng(night), SHOPS * ROWS_OF_A_SHOP
    return pl.DataFrame(
        {
            "id": np.arange(rows) + night * rows,
            "shop": np.arange(rows) % SHOPS,
            "country": random.choice(["FR", "DE", "KR", "US"], rows),
            "amount": random.uniform(20, 60, rows).round(2),
            "quantity": random.integers(1, 9, rows),
        }
    )


def write_runs(folder: Path, nights: int) -> None:
    """Each night has scattered high amounts, but on the last one shop 1 sends cents."""
    rules = {"amount": {"method": "iqr", "by": "shop"}}
    batches = {"checks": {"segment": "quarantine"}}
    checks = oc.load({"key": "id", "ledger": folder / "decisions.db", "batches": batches, "rules": rules})
    baseline, amount = checks.fit(sales(0)), pl.col("amount")
    for night in range(1, nights + 1):
        is_odd = pl.int_range(pl.len()).shuffle(night) < QUARANTINED_A_NIGHT
        odd = pl.when(shop=1).then(amount * 100) if night == nights else pl.when(is_odd).then(amount + 100)
        sales(night).with_columns(odd.otherwise(amount).round(2)).write_csv(data := folder / "sales.csv")
        checks.run(data, baseline).write(folder / "runs" / f"{night:03}", report=False)


def time_page(folder: Path) -> None:
    def get(path: str, **chosen: object) -> dict:
        return client.get(path, query_string=TOKEN | chosen).get_json()

    def settle(action: str, refs: list) -> None:
        for path in ("/preview", "/decisions"):
            answer = client.post(
                path, query_string=TOKEN, json={"action": action, "refs": refs, "by": "benchmark"}
            )
            assert answer.status_code == 200, answer.text
        get("/overview")
        get("/groups")

    def open_queue() -> tuple:
        client = create_app(open_runs(folder / "runs"), TOKEN["token"]).test_client()
        return client, [
            client.get(path, query_string=TOKEN).get_json() for path in ("/", "/overview", "/groups")
        ][-1]

    print("| Step | Seconds | Processor seconds |\n|---|---:|---:|")
    with timed("Open the queue, up to its first screen"):
        client, groups = open_queue()
    with timed("Ask for news"):
        get("/version")
    with timed("List the worst rows"):
        get("/rows")
    with timed("List a page of rows from many runs"):
        ref = get("/rows", page=20)["items"][0]["ref"]
    with timed("Show a row"):
        get(f"/runs/{ref[0]}/rows/{ref[1]}")
    with timed("Filter on a column's value"):
        get("/groups", search="country=KR")
    with timed("Search, the first time"):
        get("/groups", search="KR")
    with timed("Decide one row"):
        settle("reject", [ref])
    with timed("Apply the 300 suggested values of one shop"):
        settle("suggested", get("/selection", cause="about ×100")["refs"])
    with timed("Approve one shop's rows of all runs"):
        settle("approve", get("/selection", search="shop=2")["refs"])
    with timed("Open the queue again, with those decisions"):
        open_queue()
    print(f"\n{groups['counts']['open']:,} rows in {groups['total']} groups")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else NIGHTS)
        time_page(Path(scratch))
