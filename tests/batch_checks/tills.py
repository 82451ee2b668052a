"""A made-up chain of stores, with a weekly rhythm and slow growth."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl

import outlier_checks as oc

STORES, FITTED_NIGHTS = 8, 56
_BY_WEEKDAY = [1, 1, 1, 1.1, 1.3, 2.2, 0.5]


def day(number):
    return date(2024, 1, 1) + timedelta(days=number)


@cache
def night(number):
    """Store 3 is closed on Sundays."""
    rng, weekday = np.random.default_rng(number), day(number).weekday()
    sizes = rng.poisson(50 * _BY_WEEKDAY[weekday] * 1.002**number, STORES)
    sizes[3] *= weekday != 6
    rows = sizes.sum()
    return pl.DataFrame(
        {
            "id": 10_000 * number + np.arange(rows),
            "day": [day(number)] * rows,
            "store": np.repeat(np.arange(STORES), sizes),
            "aisle": rng.choice(["dairy", "fruit", "bread"], rows),
            "amount": rng.lognormal(1.5, 0.4, rows).round(2),
        }
    )


def history(nights=FITTED_NIGHTS):
    return pl.concat(map(night, range(nights)))


def rules(checks=None, runs=None, **settings):
    batches = {"time": "day", "segments": "store", "checks": checks or {}} | (
        {"history": runs} if runs else {}
    )
    return {"key": "id", "batches": batches, "rules": {"amount": {"by": "aisle"}}, **settings}


@cache
def baseline():
    return oc.load(rules()).fit(history())


def check(batch, checks=None, **settings):
    return oc.load(rules(checks, **settings)).run(batch, baseline())


def scaled(batch, factor, where=True):
    return batch.with_columns(
        amount=pl.when(where).then(pl.col("amount") * factor).otherwise("amount").round(2)
    )


def fired(result):
    return result.incidents["check"].to_list()
