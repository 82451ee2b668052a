"""The clean and quarantined orders of every day that passed. A rerun replaces its own day."""

import polars as pl

import outlier_checks as oc


def model(dbt, session):
    dbt.config(materialized="incremental", incremental_strategy="delete+insert", unique_key="day")
    day = dbt.config.meta_get("day")
    result = oc.load("../orders.yaml").run(dbt.ref("orders_batch"), as_of=day)
    result.write(f"../runs/{day}")
    # `clean` raises if the batch failed, so dbt leaves the table as it was and skips what depends on it.
    return pl.concat([result.clean, result.quarantined], how="diagonal_relaxed")
