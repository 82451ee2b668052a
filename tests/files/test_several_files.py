"""A batch of several text files gives the rows and values that each file gives alone."""

import json
import random

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from tests.files.helpers import cells, checked, opened, save, write

AMOUNT = {"amount": {"method": "range", "max": 100}}
DAY = {"day": {"method": "range", "max": "2024-06-30"}}


def column(name, texts, separator=";"):
    return f"shop{separator}{name}\n" + "".join(f"a{separator}{text}\n" for text in texts)


def saved(folder, *contents):
    return [save(folder / f"{number}.csv", content) for number, content in enumerate(contents)]


@pytest.mark.parametrize("chunk_bytes", [40, 1 << 20])
@pytest.mark.parametrize("separator", [",", ";"])
def test_each_file_has_its_own_decimal_mark(tmp_path, separator, chunk_bytes):
    files = saved(
        tmp_path, column("amount", ["12.50"] * 50, separator), column("amount", ["12,5", "7,25", "1.500"] * 3)
    )
    findings, clean = checked(AMOUNT, files, chunk_bytes)
    assert findings["value"].to_list() == [1500] * 3
    assert clean["amount"].to_list() == ["12.50"] * 50 + ["12.50", "7.25"] * 3
    assert checked(AMOUNT, files[::-1], chunk_bytes)[0]["value"].to_list() == [1500] * 3


@pytest.mark.parametrize(
    "second", [["01/13/2024", "07/02/2024"], ["2024-01-13", "2024-07-02"], ["13.01.2024", "02.07.2024"]]
)
def test_each_file_has_its_own_date_format(tmp_path, second):
    files = saved(tmp_path, column("day", ["30/01/2024", "07/02/2024"] * 30), column("day", second))
    findings, clean = checked(DAY, files)
    assert findings["row"].to_list() == [61]
    assert clean["day"][60] == "13/01/2024"


def test_a_file_of_only_ambiguous_days_follows_the_files_like_it(tmp_path):
    files = saved(tmp_path, *(column("day", [f"{day:02}/07/2024"] * 3) for day in range(1, 21)))
    assert len(checked(DAY, files)[0]) == 60


@pytest.mark.parametrize(
    ("rules", "contents"),
    [
        (AMOUNT, [column("amount", ["12.50"] * 9, ","), column("amount", ["1.500"] * 9)]),
        (DAY, [column("day", [day] * 9) for day in ("30/01/2024", "01/30/2024", "07/02/2024")]),
    ],
    ids=["another separator", "the others disagree"],
)
def test_an_ambiguous_file_that_cannot_follow_the_others_is_refused(tmp_path, rules, contents):
    with pytest.raises(oc.DataError, match=rf"{len(contents) - 1}\.csv may not have the format.*read: "):
        checked(rules, saved(tmp_path, *contents))


def test_ambiguous_first_files_do_not_follow_a_later_file_of_another_kind(tmp_path):
    files = saved(tmp_path, column("amount", ["1.500"] * 9), column("amount", ["12.50"] * 99, ","))
    with pytest.raises(oc.DataError, match=r"0\.csv may not have the format"):
        checked(AMOUNT, files)


def test_a_first_file_of_whole_numbers_has_no_decimal_mark_to_give(tmp_path):
    contents = column("amount", ["12"], ","), column("amount", ["2,5"] * 9), column("amount", ["1.500"], ",")
    findings, clean = checked(AMOUNT, saved(tmp_path, *contents))
    assert (len(findings), clean["amount"][-1]) == (0, "1,5")


def test_a_typo_or_another_currency_is_not_a_format(tmp_path):
    contents = (["$1.50"] * 99, ["$2.50"] * 9 + ["$2,5"], ["€3.50"])
    findings, _ = checked(AMOUNT, saved(tmp_path, *(column("amount", each) for each in contents)))
    assert findings["row"].to_list() == [108, 109]


def places(source):
    chunks = list(source.chunks())
    return [
        (*place, *row)
        for chunk in chunks
        for place, row in zip(chunk.locate(np.arange(len(chunk))).rows(), chunk.cells().rows(), strict=True)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_small_csv_files_give_the_rows_and_lines_that_each_gives_alone(tmp_path, seed):
    rng, contents = random.Random(seed), []
    for _ in range(25):
        amounts = rng.sample(range(10, 99), rng.randrange(9))
        names = ["a", "é", '"b, c"', '"d\ne"', '5" pipe'][: 2 + seed % 4]
        rows = [f"{rng.choice(names)},{amount}\n" + "\n" * (rng.random() < 0.1) for amount in amounts]
        units, totals = ",kg\n" * (rng.random() < 0.1), f"Total,{sum(amounts)}\n" * (rng.random() < 0.2)
        body = units + "".join(rows) + totals if len(rows) > 2 else "".join(rows)
        contents.append("shop,amount\n" + body[: rng.choice([None, -1])])
    files = saved(tmp_path, *contents)
    together = opened(files, chunk_bytes=rng.choice([300, 1 << 20]))
    assert places(together) == [row for file in files for row in places(opened(file))]


def test_small_json_files_give_the_rows_and_lines_that_each_gives_alone(tmp_path):
    texts = ['{"amount":1}\n\n{"amount":2}', '{"amount":3}\n', '\n{"amount":4}\n', '{"amount":5}\n\n'] * 3
    files = [save(tmp_path / f"{number}.jsonl", text) for number, text in enumerate(texts)]
    assert places(opened(files)) == [row for file in files for row in places(opened(file))]


@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("csv", "id,amount\n1,2\n", "id,amount\n1,2\n3,4,5\n", ", line 3: the row has 3"),
        ("csv", 'id,amount\n"1",2\n', 'id,amount\n"1,2\n', ", line 2: a quote is not closed"),
        (
            "csv",
            "id,amount\n1,2\n",
            "id,amount\n" + "".join(f"a,{n}\n" for n in range(9)) + ",36",
            ".*totals",
        ),
        ("jsonl", '{"amount":1}\n', '{"amount":1}\n{"amount"\n', ", line 2: not valid JSON"),
        ("jsonl", '{"amount":1}\n', '{"price":1}\n', " has no column 'amount'"),
    ],
)
def test_a_fault_in_one_small_file_names_that_file(tmp_path, name, good, bad, message):
    files = [save(tmp_path / f"{at}.{name}", text) for at, text in enumerate([good, good, bad, good])]
    with pytest.raises(oc.DataError, match=rf"2\.{name}{message}"):
        cells(files)


@pytest.mark.parametrize(
    "content", ["amount\n1\n", "amount,\r\n1,\r\n", "amount;id\n1;a;\n", '{"amount": 1}\n', '\n{"amount": 1}']
)
def test_partition_folders_become_columns(tmp_path, content):
    extension = "jsonl" if "{" in content else "csv"
    for shop in ("007", "a%2C%3Bb", "__HIVE_DEFAULT_PARTITION__"):
        save(tmp_path / "in" / "year=2024" / f"shop={shop}" / f"0.{extension}", content)
    out = write(opened(tmp_path / "in", ["amount", "Shop"]), tmp_path / f"out.{extension}")
    if extension == "csv":
        written = pl.read_csv(out, separator=";" if ";" in content else ",", infer_schema=False)
    else:
        written = pl.DataFrame([json.loads(line) for line in out.read_text().splitlines()])
    rows = written.select("amount", "year", "shop").cast(pl.String).rows()
    assert rows == [("1", "2024", shop) for shop in ("007", None, "a,;b")]


@pytest.mark.parametrize(
    ("marker", "given", "table"),
    [
        ("_delta_log/0.json", "data/*.parquet", "Delta"),
        ("metadata/00001-a.metadata.json", "data", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("_delta_log/0.json", "data/0.parquet", "Delta"),
    ],
)
def test_the_files_of_a_table_format_are_not_read_as_plain_files(tmp_path, marker, given, table):
    save(tmp_path / marker, "{}")
    pl.DataFrame({"amount": [1]}).write_parquet(tmp_path / "data" / "0.parquet", mkdir=True)
    with pytest.raises(oc.DataError, match=f"{table} table"):
        opened(tmp_path / given)


def test_a_url_is_not_a_local_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "nosuch:" / "lake" / "in.csv", "amount\n1\n")
    with pytest.raises(oc.ConfigError, match="is a URL"):
        opened("nosuch://lake/in.csv")


def test_a_partition_column_does_not_hide_units_or_totals(tmp_path):
    for year in (2023, 2024):
        save(tmp_path / f"year={year}" / "0.csv", "shop,amount\n,kg\na,1\nb,2\nTotal,3\n")
    assert cells(tmp_path)["amount"].to_list() == ["1", "2"] * 2
