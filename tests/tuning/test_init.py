import numpy as np
import polars as pl
import pytest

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


def test_proposes_key_groups_and_joint_rule_and_leaves_out_codes(orders, tmp_path):
    checks = suggested(orders, tmp_path)
    assert checks.config.key == ("order_id",)
    assert [(rule.columns, rule.by, rule.method.method) for rule in checks.rules.values()] == [
        (("price",), ("product",), "auto"),
        (("quantity",), (), "auto"),
        (("weight",), (), "auto"),
        (("volume",), (), "auto"),
        (("weight", "volume"), (), "knn"),
    ]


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

    doubled = later.drop_nulls("air_time").gather_every(20).with_columns(pl.col("air_time") * 2)
    assert checks.run(doubled, baseline).rows["quarantined"] >= 0.9 * len(doubled)


def test_names_and_shapes_that_mislead(tmp_path):
    rng = np.random.default_rng(12)
    whole = ["orderid", "custno", "day_of_year", "price_index", "humid"]
    frame = pl.DataFrame({name: rng.integers(90, 140, 300) for name in whole}).with_columns(
        parcel=rng.permutation(np.arange(300) * 1234 + 5_000_000), date=2000 + rng.random(300)
    )
    assert list(suggested(frame, tmp_path).rules) == ["price_index", "humid"]
