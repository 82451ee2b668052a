"""What every method must do. A new method joins by being registered."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outlier_checks as oc
from outlier_checks.methods import METHODS, Model
from outlier_checks.methods.base import Fence
from tests.support import OPEN_GATE

ROWS = 400
ON_BOTH_COLUMNS = [name for name, method in METHODS.items() if issubclass(method, Fence | Model)]
SETTINGS = {name: {"columns": ["x", "y"]} for name in ON_BOTH_COLUMNS} | {
    "range": {"columns": ["x", "y"], "min": -8, "max": 8},
    "relation": {"column": "y", "given": "x"},
    "category": {"column": "word"},
    "series": {"column": "wave", "order": "id"},
}
on_both_columns = pytest.mark.parametrize("rule", ON_BOTH_COLUMNS, indirect=True)


@pytest.fixture(params=METHODS)
def rule(request):
    return {"method": request.param, **SETTINGS[request.param]}


@pytest.fixture(params=[{}, {"by": "g"}], ids=["whole", "grouped"])
def checks(rule, request):
    return oc.load({**OPEN_GATE, "rules": {"r": rule | request.param}})


def table(seed):
    """Correlated columns, with a gross outlier in row 7."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, ROWS))
    x[7], noise[7] = 60, -160
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "g": rng.choice(["a", "b", "rare"], ROWS, p=[0.5, 0.48, 0.02]),
            "x": x,
            "y": x + noise,
            "word": np.where(np.arange(ROWS) == 7, f"typo {seed}", rng.choice(["cash", "card"], ROWS)),
            "wave": np.sin(np.arange(ROWS) / 30) + x / 100 + 9 * (np.arange(ROWS) == 7),
        }
    )


def ids(result):
    return sorted(result.quarantined["id"])


def test_catches_a_gross_outlier_and_little_else(checks):
    for result in (checks.run(table(0)), checks.run(table(1), checks.fit(table(0)))):
        assert 7 in ids(result)
        assert len(ids(result)) < 0.1 * ROWS
        assert result.findings["reason"].str.contains(r"^(x|y|wave) -?[\d,.]+ \w|^word 'typo").all()


def test_baseline_round_trip(checks, tmp_path):
    baseline = checks.fit(table(0))
    baseline.save(tmp_path / "b.json")
    assert_frame_equal(
        checks.run(table(1), tmp_path / "b.json").findings, checks.run(table(1), baseline).findings
    )
    assert_frame_equal(
        checks.score(table(1), tmp_path / "b.json"), checks.score(table(1), baseline), check_exact=True
    )


def test_row_order_does_not_matter(checks):
    shuffled = table(0).sample(fraction=1, shuffle=True, seed=1)
    assert ids(checks.run(shuffled)) == ids(checks.run(table(0)))
    assert_frame_equal(
        checks.score(table(1), checks.fit(shuffled)), checks.score(table(1), checks.fit(table(0)))
    )


@pytest.mark.parametrize("rule", [name for name in METHODS if not METHODS[name].needs_order], indirect=True)
def test_a_frozen_verdict_does_not_depend_on_the_batch(checks):
    baseline, batch = checks.fit(table(0)), table(1)
    pieces = [batch[:7], batch[7:8], batch[8:8], batch[8:]]
    assert [each for piece in pieces for each in ids(checks.run(piece, baseline))] == ids(
        checks.run(batch, baseline)
    )
    assert_frame_equal(
        pl.concat(checks.score(piece, baseline) for piece in pieces), checks.score(batch, baseline)
    )


def test_missing_values_are_skipped_counted_and_change_nothing(checks):
    holes = pl.DataFrame({"id": [-1, -2], "g": "a", "x": [None, float("nan")], "y": [float("nan"), None]})
    result = checks.run(pl.concat([holes, table(0)], how="diagonal"))
    assert ids(result) == ids(checks.run(table(0)))
    skipped = 2 if checks.rules["r"].by and checks.rules["r"].order else 0  # ends of a short series
    counts = result.coverage.select("checked", "skipped", "missing").row(0)
    assert counts == (ROWS - skipped, 2 + skipped, 2)


@pytest.mark.parametrize("rule", [name for name in METHODS if not METHODS[name].judges_words], indirect=True)
def test_infinity_is_flagged_and_stays_out_of_the_fit(checks):
    endless = pl.DataFrame({"id": [-1], "g": "a", "x": np.inf, "y": -np.inf, "wave": np.inf})
    assert ids(checks.run(pl.concat([endless, table(0)], how="diagonal"))) == [-1, *ids(checks.run(table(0)))]


@on_both_columns
def test_constant_columns_flag_nothing_against_themselves(checks):
    constant = table(0).with_columns(x=-0.087, y=pl.lit(0.1) + 0.2)
    assert ids(checks.run(constant)) == ids(checks.run(constant, checks.fit(constant))) == []
    assert ids(checks.run(table(0)[7], checks.fit(constant))) == [7]


@on_both_columns
def test_one_constant_column_hides_nothing(checks):
    assert 7 in ids(checks.run(table(0).with_columns(y=1.0)))


def test_scores_rank_flagged_rows_highest(rule):
    checks = oc.load({"rules": {"r": rule}})
    scores, is_flagged = checks.score(table(0))["r"], table(0)["id"].is_in(ids(checks.run(table(0))))
    assert scores.filter(is_flagged).min() > scores.filter(~is_flagged).max()


def test_tiny_batches_do_not_break(checks):
    for rows in range(6):
        assert checks.run(table(0).head(rows)).rows["input"] == rows


@on_both_columns
def test_models_flag_at_most_half_a_percent_of_clean_normal_data(rule):
    checks = oc.load({"rules": {"r": rule}})
    history, batch = (
        pl.DataFrame(each, schema=["x", "y"]) for each in np.random.default_rng(5).normal(size=(2, 4000, 2))
    )
    share = (
        max(checks.run(batch, baseline).rows["quarantined"] for baseline in (None, checks.fit(history)))
        / 4000
    )
    assert share <= (0.005 if issubclass(METHODS[rule["method"]], Model) else 0.05)
