"""The rules that `init` writes for flights, frozen on January to June, beside the textbook's.

Usage: python -m benchmarks.flights_backtest FLIGHTS.parquet
"""

import sys

import polars as pl
import yaml

import outlier_checks as oc

NIGHTLY = {"timezone": "America/New_York"}

if __name__ == "__main__":
    flights = pl.read_parquet(sys.argv[1])
    history, later = (
        flights.filter(pl.col("month") <= 6),
        flights.filter(pl.col("month") > 6).drop_nulls("air_time"),
    )
    suggested = yaml.safe_load(oc.suggest_rules(history))["rules"]
    textbook = {name: "iqr" for name in suggested if name in flights and flights[name].dtype.is_numeric()}
    doubled = later.with_columns(pl.col("air_time") * (1 + (pl.int_range(pl.len()) % 20 == 0)))
    print("| Rules | Later rows removed | Nights with over 2% removed | Doubled air times caught |")
    print("|---|---:|---:|---:|")
    for name, rules in {"From `init`": suggested, "`iqr` on the same columns": textbook}.items():
        checks = oc.load({**NIGHTLY, "rules": rules})
        nights = checks.backtest(flights, time="time_hour", train="2013-07-01").batches
        caught = (checks.run(doubled, checks.fit(history)).quarantined["_row"] % 20 == 0).sum()
        print(
            f"| {name} | {nights['removed'].sum() / nights['rows'].sum():.2%} "
            f"| {(nights['removed'] > 0.02 * nights['rows']).sum()} of {len(nights)} "
            f"| {caught / len(doubled[::20]):.1%} |"
        )
