"""Does removing flagged rows help a model downstream? A random forest for hourly bike rentals.

    python examples/bike_forest.py bike.csv

The table is Kaggle's "Bike Sharing Demand" train.csv (Capital Bikeshare; Fanaee-T and Gama, 2013).
Rules see only the training rows. Every forest is scored on the same test rows, which no rule touches.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_absolute_error, root_mean_squared_log_error

import outlier_checks as oc

FEATURES = ["year", "month", "weekday", "hour", "workingday", "weather", "temp", "humidity", "windspeed"]
RULES = {
    "zscore": {"count": "zscore"},
    "iqr": {"count": "iqr"},
    "auto by hour": {"count": {"method": "auto", "by": ["workingday", "hour"]}},
}
FIRST_TEST_DAY = 16  # the table has the first 19 days of each month
SLIPPED_SHARE = 0.01


def split(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By day, since neighbouring hours are too alike to sit on both sides."""
    rentals = pd.read_csv(path, parse_dates=["datetime"])
    moment = rentals["datetime"].dt
    rentals = rentals.assign(
        year=moment.year, month=moment.month, weekday=moment.day_of_week, hour=moment.hour
    )
    return rentals[moment.day < FIRST_TEST_DAY], rentals[moment.day >= FIRST_TEST_DAY]


def with_slips(train: pd.DataFrame) -> pd.DataFrame:
    """As if a zero too many had been typed in a few counts."""
    slipped = np.random.default_rng(0).random(len(train)) < SLIPPED_SHARE
    return train.assign(count=train["count"] * np.where(slipped, 10, 1))


def errors(train: pd.DataFrame, test: pd.DataFrame, trees: int) -> dict[str, float]:
    forest = RandomForestRegressor(trees, random_state=0).fit(train[FEATURES], train["count"])
    predicted = forest.predict(test[FEATURES])
    return {
        "MAE": mean_absolute_error(test["count"], predicted),
        "RMSLE": root_mean_squared_log_error(test["count"], predicted),
    }


def compare(path: Path, trees: int = 100) -> pd.DataFrame:
    train, test = split(path)
    lines = []
    for data, rows in (("as published", train), ("1% slipped", with_slips(train))):
        kept = {"none": rows} | {
            name: oc.load({"rules": rules}).run(rows).clean for name, rules in RULES.items()
        }
        for name, clean in kept.items():
            removed = len(rows) - len(clean)
            lines.append({"data": data, "rule": name, "removed": removed, **errors(clean, test, trees)})
    return pd.DataFrame(lines).set_index(["data", "rule"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bike_csv", type=Path)
    parser.add_argument("--trees", type=int, default=100)
    arguments = parser.parse_args()
    print(compare(arguments.bike_csv, arguments.trees).round({"MAE": 1, "RMSLE": 3}))
