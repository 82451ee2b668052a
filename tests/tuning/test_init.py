from datetime import date

import numpy as np
import polars as pl
import pytest
import yaml

import outlier_checks as oc
from tests.support import command, shared_path


def suggested(data, folder):
    (folder / "rules.yaml").write_text(oc.suggest_rules(data), encoding="utf-8")
    return oc.load(folder / "rules.yaml")


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(9)
    product, weight = rng.integers(0, 6, 3000), rng.lognormal(2, 0.5, 3000)
    return pl.DataFrame(
        {
            "order_id": np.arange(3000) + 70_000,
            "customerId": rng.integers(1, 900, 3000),
            "zip": [f"{code:05}" for code in rng.integers(0, 99_999, 3000)],
            "year": rng.integers(2020, 2025, 3000),
            "product": [f"p{number}" for number in product],
            "price": (3.0**product * rng.lognormal(0, 0.1, 3000)).round(2),
            "quantity": rng.poisson(2, 3000) + 1,
            "weight": weight,
            "volume": weight * rng.normal(2, 0.05, 3000),
            "currency": "EUR",
        }
    )


def test_proposes_key_groups_and_relations_and_leaves_out_codes(orders, tmp_path):
    checks = suggested(orders, tmp_path)
    assert checks.config.key == ("order_id",)
    assert [(rule.columns, rule.by, rule.method.method) for rule in checks.rules.values()][:5] == [
        (("product",), (), "category"),
        (("price",), ("product",), "auto"),
        (("quantity",), (), "auto"),
        (("weight",), (), "auto"),
        (("volume",), (), "auto"),
    ]
    assert {"weight", "volume"} in [{*rule.columns, *rule.inputs} for rule in checks.rules.values()]


def test_the_noted_counts_are_what_the_rules_flag(orders, tmp_path):
    spoilt = orders.with_columns(
        pl.when(pl.col("order_id") < 70_003).then(-999).otherwise("price").alias("price")
    )
    flagged = suggested(spoilt, tmp_path).run(spoilt).coverage.filter(rule="price")["flagged"].item()
    line = next(
        line for line in (tmp_path / "rules.yaml").read_text().splitlines() if line.startswith("  price")
    )
    assert flagged >= 3
    assert f"flags {flagged} rows" in line


@pytest.mark.parametrize(
    "name", ["no", "a: b # c", "가격 (원)", "line\nbreak", "2024", "^a$", "no\xa0break", "null"]
)
def test_any_column_name_gives_rules_that_run(name, tmp_path):
    frame = pl.DataFrame({name: np.linspace(1, 2, 40), f"{name}\nrules: x": "same"})
    assert suggested(frame, tmp_path).run(frame).coverage["rule"].to_list() == [name]


def test_the_command_takes_read_settings_and_repeats_them(tmp_path):
    (tmp_path / "data.csv").write_bytes("이름;가격\n가;1,5\n나;2,5\n다;3,25\n".encode("cp949"))
    done = command("init", "data.csv", "--read", "encoding=cp949", cwd=tmp_path)
    (tmp_path / "rules.yaml").write_text(done.stdout, encoding="utf-8")
    assert oc.load(tmp_path / "rules.yaml").run(tmp_path / "data.csv").coverage.select(
        "rule", "checked"
    ).rows() == [("가격", 3)]


def test_a_table_with_nothing_to_judge_says_so():
    with pytest.raises(oc.DataError, match="No column looks like a measurement"):
        oc.suggest_rules(pl.DataFrame({"id": [1, 2, 3], "name": list("abc")}))


def test_flights_stay_quiet_and_catch_doubled_air_times(tmp_path):
    flights = pl.read_parquet(shared_path("tables/flights.parquet"))
    history, later = flights.filter(pl.col("month") <= 6), flights.filter(pl.col("month") > 6)
    checks = suggested(history, tmp_path)
    assert "dest" in checks.rules["air_time"].by
    assert not {"flight", "year", "month", "dep_time"} & checks.rules.keys()
    baseline = checks.fit(history)

    held = checks.run(later, baseline).quarantined["_row"]
    nights = (
        later.with_row_index()
        .group_by("month", "day")
        .agg(share=pl.col("index").is_in(held.implode()).mean())
    )
    assert (len(nights), (nights["share"] > 0.02).sum() <= 5) == (184, True)

    is_doubled = pl.int_range(pl.len()) % 20 == 0
    doubled = later.drop_nulls("air_time").with_columns(pl.col("air_time") * (1 + is_doubled))
    caught = checks.run(doubled, baseline).quarantined["_row"] % 20 == 0
    assert caught.sum() >= 0.9 * len(doubled) / 20


def test_names_and_shapes_that_mislead(tmp_path):
    rng = np.random.default_rng(12)
    whole = ["orderid", "custno", "day_of_year", "price_index", "humid"]
    frame = pl.DataFrame({name: rng.integers(90, 140, 300) for name in whole}).with_columns(
        parcel=rng.permutation(np.arange(300) * 1234 + 5_000_000), date=2000 + rng.random(300)
    )
    assert list(suggested(frame, tmp_path).rules) == ["price_index", "humid"]


def test_a_row_counter_is_no_key_and_a_date_with_a_time_is(tmp_path):
    lines = [f"{row},01/{13 + row // 24}/2025,{row % 24 + 1:02}:00,{row * 7 % 53 / 10}" for row in range(240)]
    (tmp_path / "station.csv").write_text("\n".join([",Date,Time,Reading", *lines]))
    checks = suggested(tmp_path / "station.csv", tmp_path)
    assert (set(checks.config.key), list(checks.rules)) == ({"Date", "Time"}, ["Reading"])
    assert checks.config.batches.time == "Date"


def test_bearings_small_counts_trends_and_placeholders(tmp_path):
    rng, days = np.random.default_rng(3), pl.date_range(date(2023, 1, 1), date(2024, 12, 31), eager=True)
    frame = pl.DataFrame(
        {
            "day": days,
            "wind_dir": (rng.normal(340, 9, len(days)) % 360).round(),
            "adults": rng.integers(1, 4, len(days)),
            "odometer": rng.uniform(1, 9, len(days)).cumsum(),
            "depth": np.where(rng.random(len(days)) < 0.2, -7999, rng.normal(15, 2, len(days)).round(1)),
        }
    )
    checks = suggested(frame, tmp_path)
    assert {name: rule.method.method for name, rule in checks.rules.items()} == {
        "wind_dir": "range",
        "adults": "auto",
        "depth": "auto",
    }
    assert checks.rules["depth"].missing == ("-7999",)
    assert checks.run(frame).rows["clean"] == len(frame)
    assert (tmp_path / "rules.yaml").read_text().endswith("outlier-checks review runs\n")


def test_flags_that_crowd_into_one_category_bring_a_by(tmp_path):
    rng = np.random.default_rng(4)
    department = rng.choice(["grocery", "produce", "meat", "fuel"], 8000, p=[0.6, 0.2, 0.192, 0.008])
    quantity = np.where(
        department == "fuel", rng.normal(11_000, 2500, 8000).round(), rng.geometric(0.7, 8000)
    )
    frame = pl.DataFrame({"department": department, "quantity": quantity})
    checks = suggested(frame, tmp_path)
    assert checks.rules["quantity"].by == ("department",)
    assert checks.run(frame).rows["quarantined"] <= 4


def test_a_sensor_gets_series_for_each_site(tmp_path):
    hours = pl.datetime_range(date(2024, 1, 1), date(2024, 2, 1), "1h", eager=True)
    level = np.random.default_rng(5).normal(0, 0.05, (2, len(hours))).cumsum(axis=1) + 7
    frame = pl.concat(
        pl.DataFrame({"at": hours, "site": site, "ph": each.round(3)})
        for site, each in zip("AB", level, strict=True)
    )
    checks = suggested(frame, tmp_path)
    rule = checks.rules["ph"]
    assert (rule.method.method, rule.order, rule.by, checks.config.segments) == (
        "series",
        "at",
        ("site",),
        ("site",),
    )


def test_placeholders_hide_neither_a_bearing_nor_a_clock_time_and_a_birth_dates_no_batch():
    rng, is_gap = np.random.default_rng(0), np.arange(2000) % 150 == 0
    minutes = rng.integers(300, 1440, 2000)
    frame = pl.DataFrame(
        {
            "wind_dir": np.where(np.arange(2000) % 10 == 0, -999, rng.integers(0, 360, 2000)),
            "departed": np.where(is_gap, 9999, minutes // 60 * 100 + minutes % 60),
            "birth_date": pl.Series(rng.integers(0, 15_000, 2000)).cast(pl.Date),
            "amount": rng.lognormal(1, 0.5, 2000).round(2),
        }
    )
    rules = yaml.safe_load(oc.suggest_rules(frame))
    assert rules["rules"] == {
        "wind_dir": {"method": "range", "min": 0, "max": 360, "missing": -999},
        "amount": "auto",
    }
    assert "time" not in rules["batches"]


def test_a_count_that_later_goes_one_higher_gets_wider_bounds(tmp_path):
    rng = np.random.default_rng(0)
    fireplaces = np.append(rng.integers(0, 3, 1000), rng.choice(4, 1000, p=[0.33, 0.33, 0.332, 0.008]))
    frame = pl.DataFrame({"at": pl.Series(np.arange(2000)).cast(pl.Date), "fireplaces": fireplaces})
    checks = suggested(frame, tmp_path)
    batch = frame.with_columns(frame["fireplaces"].scatter(1500, 30))[1000:]
    assert checks.run(batch, checks.fit(frame[:1000])).findings["row"].to_list() == [500]
