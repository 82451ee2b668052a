from datetime import date

import polars as pl
import pytest

from tests.support import run


@pytest.mark.parametrize(
    "cells",
    [[5, -999, 6, 900], [5.0, -999.0, 6.0, 900.0], ["5", "-999.00", "6", "900"], ["5", " ERR", "6", "900"]],
)
def test_declared_values_are_missing_for_every_rule_and_come_out_as_they_went_in(cells):
    rules = {
        "x": {"method": "range", "min": 0, "missing": [-999, "ERR"]},
        "high": {"method": "range", "column": "x", "max": 100},
    }
    result = run(rules, {"x": cells})
    assert result.clean["x"].to_list() == cells[:3]
    assert result.coverage["missing"].to_list() == [1, 1]


def test_a_date_can_stand_for_no_value():
    rules = {"day": {"method": "range", "max": "2030-01-01", "missing": "9999-12-31"}}
    days = pl.DataFrame({"day": [date(2024, 1, 1), date(9999, 12, 31), date(2999, 1, 1)]})
    assert run(rules, days).findings["row"].to_list() == [2]
