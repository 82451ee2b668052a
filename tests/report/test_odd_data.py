"""Whatever the columns hold, every chart that a rule can have is well-formed SVG."""

import re

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.config.report import KINDS, why_impossible
from tests.report.helpers import svg_texts

COLUMNS = {
    "constant": lambda random, rows: np.full(rows, 3.0),
    "two values": lambda random, rows: random.choice([0.0, 1.0], rows, p=[0.97, 0.03]),
    "missing": lambda random, rows: np.full(rows, np.nan),
    "infinite": lambda random, rows: random.choice([np.inf, -np.inf, np.nan, 0, -1, 1, 2, 3], rows),
    "vast": lambda random, rows: random.normal(size=rows) * 1e150,
    "tiny": lambda random, rows: random.normal(size=rows) * 1e-150,
    "skewed": lambda random, rows: random.lognormal(0, 6, rows),
    "huge integers": lambda random, rows: 1_700_000_000_000_000_000 + random.integers(0, 10**4, rows),
    "centuries": lambda random, rows: random.integers(-6e16, 2.5e17, rows).astype("datetime64[us]"),
    "instants": lambda random, rows: (1_700_000_000_000_000 + random.integers(0, 10**6, rows)).astype(
        "datetime64[us]"
    ),
    "durations": lambda random, rows: random.integers(-(10**6), 10**11, rows).astype("timedelta64[us]"),
}
RULES = [
    {"method": "iqr", "columns": ["a", "b"]},
    {"method": "zscore", "columns": ["a"], "by": ["g", "h"], "side": "upper", "min_rows": 3},
    {"method": "mad", "columns": ["a"], "window": {"order": "b", "size": 9}, "side": "lower"},
    {"method": "iqr", "columns": ["a"], "transform": "log", "by": "h"},
    {"method": "bagplot", "columns": ["a", "b"], "by": "g"},
    {"method": "kmeans", "columns": ["a", "b"]},
    {"method": "lof", "columns": ["a"]},
    {"method": "series", "columns": ["a"], "order": "b", "by": "g"},
    {"method": "category", "columns": ["g"]},
]


def draw_odd_case(seed, folder, charts=3):
    random = np.random.default_rng(seed)
    rows, rule = random.choice([1, 3, 40, 300]), RULES[seed % len(RULES)]
    names = [name for name in COLUMNS if "transform" not in rule or name not in ("centuries", "instants")]
    data = pl.DataFrame({column: COLUMNS[random.choice(names)](random, rows) for column in "ab"})
    groups = pl.Series(random.choice(["\x00", "$^$", None, "é" * 300], rows).tolist(), dtype=pl.String)
    checks = oc.load({"rules": {"r": rule}})
    result = checks.run(data.with_columns(g=groups, h=random.integers(0, 15, rows)))
    kinds = [kind for kind in KINDS if not why_impossible(kind, checks.rules["r"])]
    for kind in [None, *random.permutation(kinds)[:charts].tolist()]:
        svg = result.plot("r", kind).to_svg()
        assert svg_texts(svg)
        assert not re.search(r'<path d="[^"]*(nan|inf)', svg)
    assert "could not be drawn" not in (result.write(folder / "run") / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.* deprecated")  # old matplotlib, new pyparsing
@pytest.mark.parametrize("seed", range(27))
def test_odd_columns_draw(seed, tmp_path):
    draw_odd_case(seed, tmp_path)
