"""How long the review takes with 100,000 quarantined rows among a million: python -m benchmarks.review"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from outlier_checks.review import open_run
from outlier_checks.review.web.app import create_app

ROWS, QUARANTINED = 1_000_000, 100_000


@contextmanager
def timed(step: str) -> Iterator[None]:
    start, processor = time.perf_counter(), time.process_time()
    yield
    print(
        f"| {step} | {time.perf_counter() - start:.3f} | {time.process_time() - processor:.3f} |", flush=True
    )


def orders() -> pl.DataFrame:
    random = np.random.default_rng(0)
    amount = random.uniform(10, 100, ROWS)
    amount[:: ROWS // QUARANTINED] += 1000
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "day": pl.Series(random.integers(19_000, 19_365, ROWS, np.int32)).cast(pl.Date),
            "country": random.choice(["FR", "DE", "KR", "US"], ROWS),
            "amount": amount.round(2),
            "quantity": random.integers(1, 9, ROWS),
        }
    )


def main(folder: Path) -> None:
    orders().write_csv(data := folder / "orders.csv")
    rules = {"amount": {"method": "range", "max": 500}}
    checks = oc.load({"key": "id", "ledger": folder / "decisions.db", "rules": rules})
    print("| Step | Seconds | Processor seconds |\n|---|---:|---:|")
    with timed("Check, with no ledger"):
        checks.run(data).write(folder / "run", report=False)
    with timed("Start the review"):
        run = open_run(folder / "run")
        run.prepared_ledger()
        client, query = create_app(run, "token").test_client(), {"token": "token", "run": run.folder.run_id}

    def get(path: str, **chosen: object) -> dict:
        return client.get(path, query_string=query | chosen).get_json()

    def decide(decision: str, rows: object) -> None:
        body = {"decision": decision, "rows": rows, "by": "benchmark", "seen": run.standing.version}
        assert client.post("/decisions", query_string=query, json=body).status_code == 200
        get("/rows")

    with timed("Turn a page"):
        assert get("/rows", page=1000)["total"] == QUARANTINED
    with timed("Show a row"):
        get("/rows/10")
    with timed("Search, the first time"):
        get("/rows", search="KR")
    with timed("Search again"):
        get("/rows", search="FR")
    with timed("Decide one row and list the rest"):
        decide("reject", [0])
    with timed("Approve all the others at once"):
        decide("approve", {})
    with timed("Then decide one row and list the rest"):
        decide("reject", [10])
    with timed("Then show a row"):
        get("/rows/10")
    with timed("Release"):
        assert run.release().rows == QUARANTINED - 2
    with timed("Check again, with 100,000 decisions"):
        assert checks.run(data).rows["quarantined"] == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
