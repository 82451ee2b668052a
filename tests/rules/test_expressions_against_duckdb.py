"""Expressions, fixed and random, give what DuckDB gives."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random

import duckdb
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine

ROWS = 60
ZONE = "America/New_York"

# By the type of the result. Operands are {n}umber, {i}nteger, {t}ext, {c}ondition, {d}ate, {m}oment.
FORMS = {
    "i": "({i} + {i}); ({i} - {i}); ({i} * {i}); ({i} % 7); abs({i}); length({t}); cast({n} as int); "
    "extract(dow from {d}); extract(week from {d}); extract(hour from {m}); sign({i}); (({d} - {d}) + 0); "
    "coalesce({i}, {i}); nullif({i}, {i}); greatest({i}, {i}); case when {c} then {i} end",
    "n": "{i}; ({n} + {n}); ({n} - {n}); ({n} * {n}); ({n} / 4); ({n} % 2); round({n}); round({n}, 1); "
    "floor({n}); "
    "ceil({n}); least({n}, {n}); cast({n} as decimal(12, 0)); (({d} - {d}) / 4); power({i}, 2); "
    "case when {c} then {n} else {n} end; extract(epoch from {m})",
    "t": "upper({t}); lower({t}); ({t} || {t}); concat({t}, {i}); left({t}, 2); right({t}, -1); "
    "substring({t}, 0, 3); substring({t}, 2); cast({i} as text); cast({d} as text); cast({m} as text); "
    "coalesce({t}, {t}); cast({c} as text)",
    "c": "({n} < {n}); ({i} = {i}); ({t} like {t} || '%'); ({t} not ilike '_b%'); ({c} and {c}); "
    "({c} or {c}); (not {c}); "
    "({n} is null); ({i} in (1, 2, {i})); ({i} not in (3, null)); ({n} between {n} and {n}); "
    "({d} - {d} > {i}); ({m} >= {d}); ({i} is distinct from {i}); ({c} is not true); (upper({t}) = {t})",
    "d": "cast({m} as date); ({d} + 3); ({d} - 40); coalesce({d}, {d}); greatest({d}, {d})",
    "m": "({m} + interval '36 hours'); ({d} - interval '1 day'); date_trunc('week', {m}); "
    "cast({d} as timestamp)",
}
COLUMNS = {"i": ["i", "j"], "n": ["f", "price"], "t": ["s", "u"], "c": ["flag"], "d": ["d", "e"], "m": ["m"]}


@pytest.fixture(scope="module")
def table():
    """Fractions are quarters, which floats hold exactly, so that no result turns on a rounding error."""
    rng = Random(0)
    makers = {
        "i": lambda: rng.randint(-9, 9),
        "j": lambda: rng.randint(0, 40),
        "big": lambda: 2**60 + rng.randint(0, 9),
        "f": lambda: rng.randint(-40, 40) / 4,
        "price": lambda: Decimal(rng.randint(0, 80) * 25) * Decimal("0.01"),
        "s": lambda: rng.choice(["AB1", "ab", "a.b", "x_y", "Éa%"]),
        "u": lambda: rng.choice(["AB", "a", "a_", "x"]),
        "flag": lambda: rng.random() < 0.5,
        "d": lambda: date(2023, 12, 20) + timedelta(rng.randint(0, 90)),
        "e": lambda: date(2024, 1, 1) + timedelta(rng.randint(0, 30)),
        "m": lambda: datetime(2024, 3, 8) + timedelta(seconds=rng.randint(0, 10**6) / 4),
    }
    frame = pl.DataFrame(
        {name: [make() if rng.random() > 0.1 else None for _ in range(ROWS)] for name, make in makers.items()}
    )
    noon = pl.col("m").dt.truncate("1d") + timedelta(hours=12)
    return frame.with_columns(zoned=noon.dt.replace_time_zone(ZONE))


@pytest.fixture(scope="module")
def database(table):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(f"set timezone = '{ZONE}'")
    connection.register("t", table.to_arrow())
    return connection


def ours(expression, table):
    config = load_config({"derive": {"out": expression}, "rules": {"f": {"by": "out"}}})
    return Engine(config).prepare(table).keys["out"].to_list()


def comparable(value):
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return pytest.approx(float(value), rel=1e-12) if isinstance(value, float | Decimal) else value


def assert_agrees(expression, table, database):
    expected = [comparable(value) for (value,) in database.execute(f"select {expression} from t").fetchall()]
    found = [comparable(value) if type(value) is date else value for value in ours(expression, table)]
    assert found == expected, expression


def random_expression(rng, kind, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(COLUMNS[kind])
    first, *rest = rng.choice(FORMS[kind].split("; ")).split("{")
    return first + "".join(random_expression(rng, part[0], depth - 1) + part[2:] for part in rest)


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions(seed, table, database):
    rng = Random(seed)
    for _ in range(50):
        expression = random_expression(rng, rng.choice(list(FORMS)), rng.randint(1, 3))
        try:
            assert_agrees(expression, table, database)
        except (duckdb.ConversionException, duckdb.OutOfRangeException):  # too large for DuckDB's type
            continue


@pytest.mark.parametrize(
    "expression",
    [
        "d - e > 30",
        "f / nullif(d - e, 0)",
        "abs(d - e) * price",
        "s not like upper('a%')",
        "big % 2",
        "big - 1152921504606846976",
        "big = 1152921504606846977",
        "big in (1152921504606846977, 5)",
        "cast(big as bigint) + i",
        "cast(big as text)",
        "j * 100000000000000001",
        "cast(price as text)",
        "cast(f as decimal(10, 1))",
        "cast(f as int)",
        "cast(price as int)",
        "price * 0.1 + 0.2 = 0.3",
        "price % 0.05",
        "round(j, -1)",
        "log(2, j + 1)",
        "power(-i, 2)",
        "2 ^ 3 ^ i",
        "2 * j ^ 2",
        "greatest(s, upper(u))",
        "cast(cast(m as time) as text)",
        "cast(zoned as text)",
        "extract(hour from zoned + interval '1 day')",
        "extract(hour from zoned - i * interval '1 day')",
        "extract(hour from zoned + interval '24 hours')",
    ],
)
def test_chosen_expressions(expression, table, database):
    assert_agrees(expression, table, database)


@pytest.mark.parametrize("expression", ["d - e > 30", "(d - e) / 4", "cast(d + 1 as text)", "big % 2"])
def test_text_columns_give_the_same(expression, table):
    assert ours(expression, table.cast(pl.String)) == ours(expression, table)


@pytest.mark.parametrize(
    "expression", ["-i ^ 2", "cast(s as varchar(2))", "s = ''", "m + interval '1 month'"]
)
def test_what_could_be_misread_is_refused_at_load(expression):
    with pytest.raises(oc.ConfigError, match=r"derive\.out"):
        oc.load({"derive": {"out": expression}, "rules": {"out": "iqr"}})


@pytest.mark.parametrize(
    "expression", ["m - d > 30", "m + 1", "d > 20240101", "extract(epoch from i)", "d + e", "cast(m as int)"]
)
def test_types_that_sql_would_not_mix_are_refused(expression, table):
    with pytest.raises(oc.DataError, match="Cannot compute"):
        ours(expression, table)


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize(
    "expression", ["extract(hour from m)", "m - d > interval '1 hour'", "d >= '2024-01-01'"]
)
def test_columns_with_no_value_give_nulls(expression, rows, table):
    assert ours(expression, table.cast(pl.String).clear(rows)) == [None] * rows
