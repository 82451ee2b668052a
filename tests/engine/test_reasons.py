from datetime import datetime, timedelta

import numpy as np
import pytest

from outlier_checks.common.number_format import number_text
from tests.support import run


def reasons(*arguments, **settings):
    return run(*arguments, **settings).findings["reason"].to_list()


def test_a_reason_gives_value_bound_group_statistics_and_source():
    history = {"origin": ["LGA"] * 4716, "dest": ["DCA"] * 4716, "air_time": [45, 45, 52, 52] * 1179}
    rules = {"air_time": {"method": "iqr", "threshold": 2, "by": ["origin", "dest"]}}
    assert reasons(rules, {"origin": ["LGA"], "dest": ["DCA"], "air_time": [100]}, history) == [
        "air_time 100 is above 66, the upper bound for origin=LGA, dest=DCA "
        "(Q3 52 + 2 × IQR 7; 4,716 baseline rows)"
    ]


def test_a_collapsed_fence_says_so():
    assert reasons({"x": "iqr"}, {"x": [3] * 9 + [2]}) == [
        "x 2 is below 3, the lower bound (Q1 3 - 1.5 × IQR 0; no spread; 10 batch rows)"
    ]


def test_timestamps_are_explained_in_their_own_units():
    times = [datetime(2024, 1, 1, 6) + timedelta(hours=hours) for hours in (0, 1, 2, 3, 100)]
    findings = run({"t": "iqr"}, {"t": times}).findings
    assert findings.select("reason", "original").row(0) == (
        "t 2024-01-05 10:00:00 is above 2024-01-01 12:00:00, the upper bound "
        "(Q3 2024-01-01 09:00:00 + 1.5 × IQR 2h; 5 batch rows)",
        "2024-01-05 10:00:00",
    )


def test_values_that_cannot_be_judged_say_why():
    assert reasons({"x": {"transform": "log"}}, {"x": ["1", "2", "3", "-inf", "soon\n", "0"]}) == [
        "x -inf is infinite",
        "x 'soon ' is not a number",
        "x 0 has no logarithm, so it is below any bound on the rule's log scale",
    ]


def test_rounding_never_makes_a_value_look_like_its_bound():
    assert reasons({"x": {"method": "range", "max": 66}}, {"x": [66.0000001, 70.123456789]}) == [
        "x 66.0000001 is above 66, the upper bound (fixed maximum)",
        "x 70.1235 is above 66, the upper bound (fixed maximum)",
    ]


def test_numbers_read_as_python_prints_them():
    values = [0.5, -12, 999, 1000, -1000.25, 123456.5, 1234567, -987654321012]
    assert number_text(np.array(values, float)).to_list() == [f"{value:,}" for value in values]


@pytest.mark.parametrize("decimals", [0, 2, 5, 6, 7, 17])
def test_numbers_of_any_size_read_as_python_prints_them(decimals):
    rng = np.random.default_rng(decimals)
    values = (rng.uniform(-9, 9, 5000) * 10.0 ** rng.integers(-1, 16, 5000)).round(decimals) + 0.0
    values = values[np.abs(values) > 1e-4]
    assert number_text(values).to_list() == [f"{value:,}".removesuffix(".0") for value in values.tolist()]


def test_numbers_beyond_plain_digits():
    values = np.array([0, 1e-7, -2.5e20, np.inf, 1234.5])
    assert number_text(values).to_list() == ["0", "1e-7", "-2.5e+20", "inf", "1,234.5"]


def test_the_quarantine_gives_every_reason_of_a_row():
    rules = {"a": {"method": "range", "max": 1}, "b": {"method": "range", "max": 1, "action": "warn"}}
    quarantined = run(rules, {"a": [0, 2, 2, 0], "b": [2, 0, 3, 0]}).quarantined
    assert quarantined.select("_row", "_rules").rows() == [(1, "a"), (2, "a, b")]
    assert [part.split(" is ")[0] for part in quarantined["_reason"][1].split(" | ")] == ["a 2", "b 3"]


@pytest.mark.parametrize(
    ("rule", "values", "words"),
    [
        ("zscore", range(10), "cannot fire: among 10 rows"),
        ("iqr", [None, None], "checked nothing (2 missing values)"),
        ({"where": "x < 0"}, [1, 2], "checked nothing (2 outside where)"),
        ("knn", [1], "knn needs at least"),
    ],
)
def test_a_rule_that_is_idle_says_so(rule, values, words):
    result = run({"x": rule}, {"x": list(values)})
    assert words in result.coverage["note"][0]
    assert words in repr(result)


def test_a_rule_that_could_fire_has_no_note():
    assert run({"x": "zscore"}, {"x": list(range(11))}).notes == []


def test_a_cell_in_another_unit_is_told_the_columns_own():
    result = run({"x": {"method": "range", "min": 0}}, {"x": ["5 kg"] * 9 + ["11 lb"]})
    assert result.findings["reason"].to_list() == ["x '11 lb' is not a number in kg"]


def test_rows_are_split_as_their_findings_say_though_those_are_built_later():
    rng = np.random.default_rng(0)
    actions = ["quarantine", "drop", "warn", "clip", "interpolate", "blank"]
    data = {action: rng.standard_t(2, 500) for action in actions} | {"at": np.arange(500)}
    data["clip"][::50] = np.inf
    data["interpolate"][:9] = 99  # too long a gap to repair
    rules = {action: {"method": "iqr", "action": action, "order": "at"} for action in actions}
    result = run(rules, data)
    clean, counts = set(result.clean["at"]), result.rows
    held, dropped = (set(result.findings.filter(action=action)["row"]) for action in actions[:2])
    assert held >= set(range(9))
    assert clean == set(range(500)) - held - dropped
    assert (counts["quarantined"], counts["dropped"]) == (len(held), len(dropped - held))
