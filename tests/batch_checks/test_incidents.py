import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlier_checks as oc
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.io.frames import as_frame
from outlier_checks.parsing.parser import TextParser
from outlier_checks.pipeline.run import check_chunks
from tests.batch_checks.tills import FITTED_NIGHTS, baseline, check, day, fired, history, night, rules, scaled
from tests.support import command

TUESDAY = night(FITTED_NIGHTS + 1)
STORE_5, EVERY_OTHER = pl.col("store") == 5, pl.col("id") % 2 == 0
INCIDENTS = {
    "empty": ("rows", TUESDAY.clear()),
    "half": ("rows", TUESDAY.filter(EVERY_OTHER)),
    "a Saturday's size": ("rows", night(FITTED_NIGHTS + 5).with_columns(day=day(FITTED_NIGHTS + 1))),
    "a fifth repeated": ("duplicates", pl.concat([TUESDAY, TUESDAY.gather_every(5)])),
    "no values": ("missing", TUESDAY.with_columns(amount=pl.lit(None, pl.Float64))),
    "half missing": ("missing", TUESDAY.with_columns(amount=pl.when(EVERY_OTHER).then("amount"))),
    "stuck": ("constant", TUESDAY.with_columns(amount=4.5)),
    "half stuck": (
        "constant",
        TUESDAY.with_columns(amount=pl.when(EVERY_OTHER).then("amount").otherwise(4.5)),
    ),
    "pounds for kilos": ("level", scaled(TUESDAY, 2.2)),
    "new codes": ("new_groups", TUESDAY.with_columns(aisle="A-" + pl.col("aisle"))),
    "a silent store": ("silent", TUESDAY.filter(~STORE_5)),
    "a store in cents": ("segment", scaled(TUESDAY, 100, STORE_5)),
    "times that default to 1970": ("stale", TUESDAY.with_columns(day=date(1970, 1, 1))),
    "times that default to 9999": ("stale", TUESDAY.with_columns(day=date(9999, 12, 31))),
    "half, some of them late or early": (
        "rows",
        TUESDAY.filter(EVERY_OTHER).with_columns(
            day=pl.col("day") + pl.duration(days=(pl.col("id") % 20).replace_strict({0: -1, 2: 1}, default=0))
        ),
    ),
    "a few rows of three days": ("rows", pl.concat(night(FITTED_NIGHTS + at)[:9] for at in range(3))),
    "a store with no values": ("segment", TUESDAY.with_columns(amount=pl.when(~STORE_5).then("amount"))),
    "one key in 30 repeated": ("duplicates", pl.concat([TUESDAY, TUESDAY.gather_every(30)])),
    "half of the times missing": ("missing", TUESDAY.with_columns(day=pl.when(EVERY_OTHER).then("day"))),
    "no times": ("stale", TUESDAY.with_columns(day=pl.lit(None, pl.Date))),
}


def test_sound_nights_pass_whatever_their_weekday():
    assert [fired(check(night(FITTED_NIGHTS + number))) for number in range(28)] == [[]] * 28


@pytest.mark.parametrize("kind", INCIDENTS)
def test_an_incident_fails_the_run_unless_its_check_warns_or_is_off(kind):
    name, batch = INCIDENTS[kind]
    result = check(batch, max_removed="100%")
    assert (fired(result), result.passed) == ([name], False)
    assert result.incidents["reason"][0] in result.failures[0]
    if kind != "empty":
        warned = check(batch, {name: "warn", "level": "warn"}, max_removed="100%")
        assert warned.passed and name in fired(warned)
        assert name not in fired(check(batch, {name: "off"}))


def test_the_size_is_compared_with_its_weekday():
    assert "where Tuesdays bring" in check(INCIDENTS["half"][1]).failures[0]


def test_an_empty_batch_passes_only_with_a_minimum_of_zero():
    assert not check(TUESDAY.clear(), {"rows": "off"}).passed
    assert check(TUESDAY.clear(), {"rows": {"min": 0}}).passed


def test_fixed_limits_replace_the_learnt_ones():
    assert check(INCIDENTS["half"][1], {"rows": {"min": 100}}).passed
    assert "above the maximum of 300" in check(TUESDAY, {"rows": {"max": 300}}).failures[0]
    assert check(INCIDENTS["half missing"][1], {"missing": {"max": "60%"}}).passed


@pytest.mark.parametrize(
    "kind",
    ["empty", "no values", "half missing", "stuck", "a fifth repeated", "new codes", "a store in cents"],
)
def test_gross_incidents_need_no_time(kind):
    checks = oc.load(
        {"key": "id", "rules": {"amount": {"by": "aisle"}, "by store": {"column": "amount", "by": "store"}}}
    )
    fitted = checks.fit(history(14))
    assert checks.run(TUESDAY, fitted).passed
    assert INCIDENTS[kind][0] in fired(checks.run(INCIDENTS[kind][1], fitted))


def test_a_word_that_takes_over_a_category_is_an_incident():
    checks = oc.load({"batches": {"time": "day"}, "rules": {"aisle": "category"}})
    fitted = checks.fit(history())
    assert checks.run(TUESDAY, fitted).passed
    assert fired(checks.run(TUESDAY.with_columns(aisle=pl.lit("dairy")), fitted)) == ["constant"]


def test_every_row_twice_is_caught_where_rows_also_repeat_by_chance():
    rng, checks = np.random.default_rng(0), oc.load({"rules": {"x": "auto"}})
    fitted, batch = (
        checks.fit(pl.DataFrame({"x": rng.poisson(40, 60)})),
        pl.DataFrame({"x": rng.poisson(40, 5000)}),
    )
    assert checks.run(batch, fitted).passed
    assert "comes twice" in checks.run(pl.concat([batch, batch]), fitted).failures[0]


def test_what_the_history_shows_to_be_normal_passes():
    rng, checks = np.random.default_rng(0), oc.load({"rules": {"sparse": "auto", "rain": "auto"}})
    sparse, rain = (np.where(rng.random(3000) < 0.01, rng.uniform(1, 9, 3000), rest) for rest in (np.nan, 0))
    fitted = checks.fit(pl.DataFrame({"sparse": sparse, "rain": rain}))
    assert checks.run(pl.DataFrame({"sparse": [np.nan] * 100, "rain": 0.0}), fitted).passed


def test_a_store_in_cents_is_named_and_its_suggestions_agree():
    result = check(scaled(TUESDAY, 100, STORE_5))
    assert "store=5: amount is about 100 times its usual level" in repr(result)
    suggested = result.findings.filter(pl.col("row").is_in(TUESDAY["store"].eq(5).arg_true().implode()))
    assert suggested["suggested"].to_list() == pytest.approx(TUESDAY.filter(STORE_5)["amount"].to_list())


def test_a_factor_that_is_only_near_a_hundred_suggests_no_value():
    result = check(scaled(TUESDAY, 72, STORE_5))
    assert fired(result) == ["segment"] and "100 times" not in result.failures[0]
    assert result.findings["suggested"].count() == 0


def test_no_segment_is_blamed_when_all_are_zero():
    checks = oc.load(rules())
    fitted = checks.fit(scaled(history(), 3, STORE_5))
    assert "segment" not in fired(checks.run(TUESDAY.with_columns(amount=0.0), fitted))


def test_a_held_store_is_quarantined_whole_and_the_rest_is_loaded(tmp_path):
    batch = scaled(TUESDAY, 2.5, STORE_5)
    result = check(batch, {"segment": "quarantine"})
    assert result.passed
    assert result.clean.equals(batch.filter(~STORE_5))
    assert "segment" in set(result.findings["rule"])

    (tmp_path / "rules.yaml").write_text(json.dumps(rules({"segment": "quarantine"}, baseline="b.json")))
    baseline().save(tmp_path / "b.json")
    batch.write_csv(tmp_path / "night.csv")
    done = command("check", "rules.yaml", "night.csv", "--out", "run", "--strict", cwd=tmp_path)
    assert (done.returncode, "store=5" in done.stdout) == (4, True)
    assert pl.read_csv(tmp_path / "run/clean.csv")["id"].equals(result.clean["id"])
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["batch"]["period"], summary["incidents"][0]["segment"]) == (
        str(TUESDAY["day"][0]),
        "store=5",
    )


@pytest.mark.parametrize("value", [0.0, -999.0])
def test_a_held_store_that_sends_one_value_does_not_fail_the_rest(value):
    batch = TUESDAY.with_columns(amount=pl.when(pl.col("store") >= 6).then(value).otherwise("amount"))
    result = check(batch, {"segment": "quarantine"})
    assert result.passed and set(fired(result)) == {"segment"}
    assert result.clean.equals(batch.filter(pl.col("store") < 6))


def test_a_batch_must_be_of_the_period_that_is_asked_for():
    checks = oc.load(rules())
    assert checks.run(TUESDAY, baseline(), as_of=TUESDAY["day"][0]).passed
    assert "stale" in fired(checks.run(TUESDAY, baseline(), as_of=str(day(FITTED_NIGHTS + 2))))
    with pytest.raises(oc.ConfigError, match="as-of needs"):
        oc.load({"rules": {"amount": "auto"}}).run(TUESDAY, as_of="2024-01-01")


def test_a_whole_history_is_not_taken_for_one_large_batch():
    result = check(history())
    assert result.passed and "more than one batch" in result.notes[0]


@pytest.mark.parametrize(
    ("rows", "removed", "passes"),
    [(1000, 100, True), (1000, 101, False), (30, 10, True), (30, 11, False), (10, 6, False)],
)
def test_the_default_limit_of_removed_rows(rows, removed, passes):
    batch = pl.DataFrame({"x": [9] * removed + [1] * (rows - removed)})
    assert oc.load({"rules": {"x": {"method": "range", "max": 5}}}).run(batch).passed == passes


def test_a_tiny_share_is_not_shown_as_zero():
    checks = oc.load({"max_removed": "0.001%", "rules": {"x": {"method": "range", "min": 0}}})
    assert "(0.002%)" in checks.run(pl.DataFrame({"x": [-1] + [1] * 49_999})).failures[0]


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({"level": "quarantine"}, "cannot quarantine"),
        ({"missing": {"max": 20}}, "share of the rows"),
        ({"rows": {"min": 9, "max": 3}}, "Swap them"),
        ({"levle": "warn"}, "Did you mean 'level'"),
        ({"rows": {"minimum": 3}}, "Did you mean 'min'"),
    ],
)
def test_impossible_settings_are_refused(checks, message):
    with pytest.raises(oc.ConfigError, match=message):
        oc.load(rules(checks))


@settings(max_examples=8)
@given(st.lists(st.integers(1, 19_999), max_size=4, unique=True))
def test_the_statistics_do_not_depend_on_the_chunks(cuts):
    engine, batch = oc.load(rules()).engine(baseline()), history().head(20_000)

    def stats(edges):
        tables = [as_frame(batch[start:end]) for start, end in zip([0, *edges], [*edges, None], strict=True)]
        chunks = check_chunks(engine, tables, TextParser(engine.config.read))
        return sum((RunStats.of(chunk, engine) for chunk in chunks), RunStats()).batch

    whole, cut = stats([]), stats(sorted(cuts))
    assert (cut.metrics, cut.fingerprint) == (whole.metrics, whole.fingerprint)
    assert sorted(cut.hashes.numbers) == sorted(whole.hashes.numbers)
    assert whole.metrics["level"]["amount"][1] == pytest.approx(batch["amount"].median(), rel=0.03)


def test_the_fingerprint_ignores_the_order_of_rows_but_no_change_of_a_value():
    checks = oc.load({"batches": {"time": "day"}, "rules": {"amount": "auto", "aisle": "category"}})
    batch = history().head(8192)
    changes = [{"amount": -pl.col("amount")}, {"amount": 2 * pl.col("amount")}, {"aisle": pl.lit("x")}]
    batches = [batch.reverse(), batch, *(batch.with_columns(**each) for each in [*changes, {"day": day(0)}])]
    found = [checks.run(each).verdict.stats.batch.fingerprint for each in batches]
    assert found[0] == found[1] and len(set(found)) == 5
