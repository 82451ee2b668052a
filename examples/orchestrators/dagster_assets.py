"""A daily Dagster asset with two asset checks: a failed batch blocks the load, and an incident warns."""

import shutil
from pathlib import Path

import dagster as dg

import outlier_checks as oc

HERE = Path(__file__).resolve().parent
DAYS = dg.DailyPartitionsDefinition(start_date="2026-03-01")


@dg.asset(
    partitions_def=DAYS,
    check_specs=[
        dg.AssetCheckSpec("batch_passed", asset="checked_orders", blocking=True),
        dg.AssetCheckSpec("no_incidents", asset="checked_orders"),
    ],
)
def checked_orders(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """The day's run folder, with its clean rows, quarantine and report."""
    day = context.partition_key
    result = oc.load(HERE / "orders.yaml").run(HERE / "landing" / f"{day}.csv", as_of=day)
    folder = HERE / "runs" / day
    result.write(folder, format="csv")
    incidents = result.incidents.filter(result.incidents["action"] != "accepted")["reason"].to_list()
    return dg.MaterializeResult(
        metadata={**result.rows, "report": folder / "report.html"},
        check_results=[
            dg.AssetCheckResult(
                check_name="batch_passed", passed=result.passed, description="\n".join(result.failures)
            ),
            dg.AssetCheckResult(
                check_name="no_incidents",
                passed=not incidents,
                severity=dg.AssetCheckSeverity.WARN,
                description="\n".join(incidents),
            ),
        ],
    )


@dg.asset(partitions_def=DAYS, deps=[checked_orders])
def loaded_orders(context: dg.AssetExecutionContext) -> None:
    day = context.partition_key
    (HERE / "warehouse").mkdir(exist_ok=True)
    shutil.copyfile(HERE / "runs" / day / "clean.csv", HERE / "warehouse" / f"{day}.csv")  # your own load


defs = dg.Definitions(assets=[checked_orders, loaded_orders])
