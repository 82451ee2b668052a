from math import inf

import numpy as np
import polars as pl
import pytest

from outlier_checks.parsing.parser import MISSING
from tests.parsing.helpers import BAD, parser, read, rewritten

COLUMNS = [
    {"1": 1, " 2.5 ": 2.5, "+3": 3, "-.5": -0.5, "1e3": 1000, "1.5E-2": 0.015, "007": 7},
    {"inf": inf, "-Infinity": -inf, " ∞": inf, "1": 1},
    {"12,5": 12.5, "1.234,5": 1234.5, "1.234": 1234, "1,234": 1.234, "1,5e3": 1500, "-inf": -inf},
    {"1,234.5": 1234.5, "1,234": 1234, "12,34,567.8": 1234567.8, "1'234.5": 1234.5, "1’234": 1234},
    {"1 234,5": 1234.5, "1\u00a0234\u00a0567": 1234567, "1\u202f234": 1234},
    {"−5": -5, "(1,234.50)": -1234.5, "7.5-": -7.5, "１２．５": 12.5, "- 3": -3, "1e-2-": -0.01},
    {"$1,200.50": 1200.5, "-$3": -3, "$-4": -4, "($5.00)": -5, "$ (6)": -6, "7": 7, "€8": BAD},
    {"1.200,50 €": 1200.5, "-3,00\u00a0€": -3, "4€": 4, "(5 €)": -5, "12,- €": BAD},
    {" $ 1.50 ": 1.5, " $ -   ": 0},
    {"Rs.12": 12, "Rs. 1,20,000": 120000, "Rs.1.5": 1.5},
    {"CHF 1'200.50": 1200.5, "CHF -3": -3},
    {"12%": 12, "0.5 %": 0.5, "-3%": -3, "0": 0, "0.12": BAD},
    {"12 kg": 12, "1.5kg": 1.5, "3 kg": 3, "12 lb": BAD, "500": BAD},
    {"1 lb": 1, "2 lbs": 2},
    {"12 m2": 12, "3.5 m2": 3.5},
    {"12 m": 12, "3 m": 3, "4 ms": BAD},
    {"21.5°C": 21.5, "-3 °C": -3},
    {"true": 1, "FALSE": 0, "True": 1, "0": 0, "maybe": BAD},
    {"1": 1, "2": 2, "3.5": 3.5, "4": 4, "approx 12": BAD, "12 lb": BAD, "$5": BAD, "true": BAD},
    {"1.5": 1.5, "2.5": 2.5, "3.5": 3.5, "12,5": BAD, "1,23,4": BAD, "1.2.3": BAD, "1 2": BAD},
    {"1": 1, "2": 2, "3": 3, "10²": BAD, "(5": BAD, "-5-": BAD, "1-2": BAD, "0x1F": BAD, "#DIV/0!": BAD},
    {"1,5": 1.5, "2,5": 2.5, "12.5": BAD},
]


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: next(iter(column)))
def test_spellings(column, copies):
    assert read([*column, None, "N/A"] * copies) == [*column.values(), None, None] * copies


@pytest.mark.parametrize("expect", [None, "number", "timestamp", "duration"])
def test_missing_is_neither_a_value_nor_unreadable(expect):
    cells = [None, "  ", "\u00a0", "NaN", " NULL ", "None", "#N/A", *MISSING]
    assert read(cells, expect) == [None] * len(cells)
    assert read([], expect) == []


def test_a_sparse_column_is_read_by_its_few_cells():
    assert read(["NA"] * 5000 + ["1,5 €", "2,5 €"])[-3:] == [None, 1.5, 2.5]


@pytest.mark.parametrize("spelling", ["{}", "{:,}", "{}.0", "${}"])
def test_large_whole_numbers_are_exact(spelling):
    numbers = [2**53 + 1, 1_700_000_000_000_000_001, 2**64 + 1, 5]
    cells = [spelling.format(number) for number in numbers]
    assert read([*cells, "", "x"]) == [*numbers, None, BAD]
    assert rewritten(cells, pl.Series(numbers, dtype=pl.Int128))[0] == cells


def test_large_numbers_among_fractions_are_floats():
    assert read(["9007199254740993", "0.5", "1e300"]) == [2.0**53, 0.5, 1e300]


def test_words_are_unreadable_and_raise_nothing():
    cells = ["red", "SKU123", "room 12", "1,234", "01/02/2024", "a" * 100_000, "green"]
    assert read(cells) == [BAD] * len(cells)


@pytest.mark.parametrize(
    ("cells", "values", "written", "step"),
    [
        (["1", "20"], [66.0, -3.0, 2.5, None], ["66", "-3", "2.5", None], 1),
        (["1.50", "2.00"], [3.0, 2.126, 1e21, -inf], ["3.00", "2.126", "1e+21", "-inf"], 0.01),
        (["1.5", "2.5", "3.25"], [4.0, 4.75], ["4.0", "4.75"], 0.01),
        (["0.123456789012345"], [0.1 + 0.2, 4.0], ["0.30000000000000004", "4"], None),
        (["1.234,50 €", "3,00 €"], [1234567.8, -5.0], ["1.234.567,80 €", "-5,00 €"], 0.01),
        (["$1,200", "($3)", "$1,000,000"], [-4500.0, 999.0], ["($4,500)", "$999"], 1),
        (["5-", "7-"], [-2.0, 2.0], ["2-", "2"], 1),
        (["1\u202f234,5"], [98765.0], ["98\u202f765,0"], 0.1),
        (["12,34,567"], [123456789.0], ["12,34,56,789"], 1),
        (["1.5"] * 5000 + ["1,234.5"], [2000.0], ["2,000.0"], 0.1),
        (["12.5%"], [7.0], ["7.0%"], 0.1),
        (["TRUE", "FALSE"], [1.0, 0.0], ["TRUE", "FALSE"], 1),
        ([""], [1.5], ["1.5"], None),
    ],
)
def test_repairs_are_written_like_their_column(cells, values, written, step):
    assert rewritten(cells, values) == (written, step)


@pytest.mark.parametrize("seed", range(40))
def test_random_formats_are_read_and_written_back(seed):
    random = np.random.default_rng(seed)
    group, mark = [("", "."), ("", ","), (",", "."), (".", ","), ("\u00a0", ","), ("'", ".")][seed % 6]
    around = random.choice(["{}", "${}", "{} €", "{}%", "{} kg", "USD {}"])
    negative = random.choice(["-{}", "({})", "{}-"])
    decimals = int(random.integers(5))
    numbers = (random.choice([-1, 1], 300) * (1 + 10 ** random.uniform(0, 8, 300))).round(decimals).tolist()

    def spell(number):
        text = around.format(f"{abs(number):,.{decimals}f}".translate({44: group, 46: mark}))
        return negative.format(text) if number < 0 else text

    cells, using = [spell(number) for number in numbers], parser()
    pieces = [cells[:100], cells[100:101], cells[101:]]
    assert [value for piece in pieces for value in read(piece, using=using, name="x")] == numbers
    assert using.format(pl.Series("x", numbers)).to_list() == cells
    assert using.resolution("x") == 1 / 10**decimals
