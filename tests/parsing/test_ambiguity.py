from concurrent.futures import ThreadPoolExecutor
from datetime import date
from itertools import permutations

import polars as pl
import pytest

from outlier_checks.common.errors import DataError
from tests.parsing.helpers import BAD, parser, read


@pytest.mark.parametrize(
    ("cells", "hint", "setting"),
    [
        (["1,234", "12"], ".", "decimal"),
        (["1.234", "12"], None, "decimal"),
        (["$1,234"], ".", "decimal"),
        (["1.234"] * 10 + ["12,5"], ".", "decimal"),
        (["1,234"] * 500 + ["12,5"], ".", "decimal"),
        (["1.000"] + ["998"] * 5000, None, "decimal"),
        (["01/02/2024", "03/03/2024"], ".", "date_order"),
        (["01/02/2024", "01/03/2024"] * 50 + ["02/13/2024"], ".", "date_order"),
        ([f"24-01-{day}" for day in range(10, 30)], ".", "date_order"),
    ],
)
def test_ambiguity_names_the_column_a_value_and_the_setting(cells, hint, setting):
    with pytest.raises(DataError) as error:
        read(cells, using=parser(hint), name="amount")
    assert all(part in str(error.value) for part in ["'amount'", cells[0], f"read: {{{setting}:"])


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["1,234"], {"decimal": "."}, 1234),
        (["1,234"], {"decimal": ","}, 1.234),
        (["1.234"], {"decimal": ",", "hint": "."}, 1234),
        (["1.234"], {"hint": "."}, 1.234),
        (["12,5"], {"hint": "."}, 12.5),
        (["1.234", "12,5"], {"hint": "."}, 1234),
        (["1.234"] * 500 + ["12,5"], {"hint": "."}, 1.234),
        (["1,234"] * 5000 + ["1,234,567"], {}, 1234),
        (["1,234"] * 5000 + ["0,234"], {}, 1.234),
        (["01/02/2024"], {"date_order": "day_first"}, date(2024, 2, 1)),
        (["01/02/2024"], {"date_order": "month_first"}, date(2024, 1, 2)),
        (["13/02/2024"], {"date_order": "month_first"}, BAD),
        (["01/02/2024"] * 5000 + ["01/13/2024"], {}, date(2024, 1, 2)),
        (["03/03/2024"], {}, date(2024, 3, 3)),
    ],
)
def test_what_settles_it(cells, options, first):
    assert read(cells, using=parser(**options))[0] == first


@pytest.mark.parametrize(
    ("pieces", "last"),
    [
        ([["1,5", "2,5"], ["1.234", "1.5", "2.5", "3.5"]], [1234, BAD, BAD, BAD]),
        ([["1", "2"], [""], ["1,5"], ["1,234"]], [1.234]),
        ([["1"] * 500 + ["1,5"], ["2.5"] * 20], [2.5] * 20),
        ([["1", "2"], ["12 lb"]], [BAD]),
        ([["1", "2"], ["2024-01-31"]], [BAD]),
        ([["N/A"], ["2024-01-31"]], [date(2024, 1, 31)]),
        ([["30/01/2024", "31/01/2024"], ["01/02/2024", "02/13/2024"]], [date(2024, 2, 1), BAD]),
        ([["01/01/2024"], ["01/13/2024"], ["02/01/2024"]], [date(2024, 2, 1)]),
    ],
)
def test_a_format_lasts_from_piece_to_piece(pieces, last):
    using = parser()
    assert [read(piece, using=using) for piece in pieces][-1] == last


def test_columns_settle_each_other_in_any_order():
    piece = pl.DataFrame({"a": ["1,234"], "b": ["2,5"], "c": ["01/02/2024"], "d": ["01/31/2024"]})
    for names in permutations(piece.columns):
        using = parser(".")
        using.survey(piece)
        with ThreadPoolExecutor(2) as pool:
            found = {
                parsed.values.name: parsed.values[0] for parsed in pool.map(using.parse, piece[list(names)])
            }
        assert found == {"a": 1.234, "b": 2.5, "c": date(2024, 1, 2), "d": date(2024, 1, 31)}


@pytest.mark.parametrize(
    "neighbours",
    [{"b": ["2,5"] * 20, "c": ["2.5"] * 20}, {"b": ["2,5"] + ["2"] * 19}, {"b": ["1.234"] * 20}],
    ids=["disagree", "a stray", "only hinted"],
)
def test_doubtful_neighbours_settle_nothing(neighbours):
    piece, using = pl.DataFrame({"a": ["1,234"] * 20, **neighbours}), parser(".")
    using.survey(piece)
    using.parse(piece["b"])
    with pytest.raises(DataError, match="decimal"):
        using.parse(piece["a"])
