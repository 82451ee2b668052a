"""A fit on disk gives the baseline and the findings of a fit in memory."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from outlier_checks import DataError
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine
from outlier_checks.io import open_files
from outlier_checks.pipeline.fit import fit_source
from outlier_checks.pipeline.run import Run
from outlier_checks.pipeline.spool import CELLS_IN_MEMORY

ROWS, FEW_CELLS = 9_000, 24_000
SEVERAL = {
    "amount": {"method": "iqr", "by": ["region", "shop"], "where": "count <> 3"},
    "count": "percentile",
    "signed": {"method": "mad", "by": "shop"},
    "due": "iqr",
}
RULES = [
    {"rules": SEVERAL},
    {"rules": {"signed": {"by": "region"}, "count": "auto"}, "batches": {"time": "at", "every": "1d"}},
    {
        "rules": {
            "amount": "esd",
            "count": "adjusted_boxplot",
            "signed": {"method": "iqr", "transform": "log"},
        }
    },
    {"rules": {"serial": "iqr", "amount": "iqr", "count": {"method": "range", "max": 9}}},
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    rng, row = np.random.default_rng(0), pl.int_range(ROWS)
    amount = rng.lognormal(4, 0.3, ROWS).round(2) * np.where(rng.random(ROWS) < 0.03, 100, 1)
    times = [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in rng.integers(0, 240, ROWS)]
    frame = pl.DataFrame(
        {
            "at": times,
            "region": rng.choice(["north", "south", "west", None], ROWS, p=[0.8, 0.1, 0.05, 0.05]).tolist(),
            "shop": rng.geometric(0.2, ROWS),
            "amount": np.where(
                rng.random(ROWS) < 0.01, rng.choice(["", "ERR", "inf"], ROWS), amount.astype(str)
            ),
            "count": rng.poisson(4, ROWS),
            "signed": rng.standard_t(3, ROWS),
            "serial": 2**60 + rng.integers(0, 1000, ROWS),
        }
    ).with_columns(due=pl.when(row > ROWS // 2).then("at"))
    frame.write_csv(path := tmp_path_factory.mktemp("large") / "in.csv")
    return path


def open_data(path, config):
    return open_files([path], config.run_inputs, config.read, 40_000)


def fitted(path, settings, cells, **arguments):
    config = load_config(settings)
    baseline, rows, notes = fit_source(config, open_data(path, config), cells_in_memory=cells, **arguments)
    return json.loads(baseline.to_json()), rows, notes


def checked(path, settings, cells):
    config = load_config(settings)
    verdict, chunks = Run(Engine(config), open_data(path, config), cells_in_memory=cells).execute(list)
    return verdict, pl.concat(chunk.findings() for chunk in chunks), chunks[0].batch.rows


@pytest.mark.parametrize("settings", RULES)
def test_the_baseline_is_the_same(path, settings):
    assert fitted(path, settings, FEW_CELLS) == fitted(path, settings, CELLS_IN_MEMORY)


def test_the_baseline_is_the_same_where_one_column_fits_in_memory(path):
    settings = {"rules": SEVERAL | {"both": {"method": "zscore", "columns": ["signed", "count"]}}}
    assert fitted(path, settings, 40_000) == fitted(path, settings, CELLS_IN_MEMORY)


def test_frequent_errors_stay_out_of_the_bounds_and_the_profile(path):
    settings = {"rules": {"amount": {"by": "region"}}}
    on_disk, in_memory = (
        fitted(path, settings, cells)[0]["rules"]["amount"]["columns"]["amount"]
        for cells in (9_000, CELLS_IN_MEMORY)
    )
    assert on_disk["groups"] == in_memory["groups"]
    assert on_disk["profile"]["quantiles"] == pytest.approx(in_memory["profile"]["quantiles"], rel=0.05)


def test_the_baseline_of_the_last_days_is_the_same(path):
    on_disk, in_memory = (fitted(path, RULES[1], cells, last="7d") for cells in (FEW_CELLS, CELLS_IN_MEMORY))
    assert on_disk == in_memory
    assert on_disk[1] < ROWS


@pytest.mark.parametrize("settings", RULES[:3])
def test_a_batch_that_judges_itself_gets_the_same_verdict_in_chunks(path, settings):
    verdict, findings, rows_at_once = checked(path, settings, FEW_CELLS)
    expected_verdict, expected_findings, all_rows = checked(path, settings, CELLS_IN_MEMORY)
    assert rows_at_once < all_rows == ROWS
    assert_frame_equal(findings, expected_findings, check_exact=True)
    assert verdict.stats.coverage == expected_verdict.stats.coverage
    assert (verdict.failures, verdict.notes) == (expected_verdict.failures, expected_verdict.notes)


def test_bounds_are_those_of_numpy(path):
    values, rules = pl.read_csv(path, columns=["signed"])["signed"].to_numpy(), {"signed": "zscore"}
    _, findings, _ = checked(path, {"rules": rules}, 1_000)
    assert findings["upper"][0] == pytest.approx(values.mean() + 3 * values.std(ddof=1), rel=1e-13)


def test_a_rule_with_no_usable_value_checks_nothing_and_cannot_be_fitted(path):
    settings = {"rules": {"amount": {"by": "region", "where": "count < 0"}}}
    assert "checked nothing" in checked(path, settings, 1_000)[0].stats.coverage["amount"].warning
    with pytest.raises(DataError, match="no usable value"):
        fitted(path, settings, 1_000)
