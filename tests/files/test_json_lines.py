import json

import polars as pl
import pytest

from outlier_checks import DataError
from tests.files.helpers import OURS, REASON, cells, lines, opened, save, setting, with_ours, write

RECORDS = (
    '{"id": "007", "amount": 1.50, "tags": ["a}", {"amount": 1}], "city": "K\\u00f6ln"}\r\n'
    '{ "amount":1E3,"id":"8" }\n'
    "{}\r\n"
    '{"amount": NaN, "big": 123456789012345678901234567890, "cut": "\\ud83d"}\r\n'
)


def test_records_pass_through_as_typed(tmp_path):
    source = opened(save(tmp_path / "in.jsonl", RECORDS))
    assert str(next(source.columns())["amount"].to_list()) == "[1.5, 1000.0, None, nan]"
    assert write(source, tmp_path / "out.jsonl").read_bytes() == RECORDS.encode()
    assert cells(source.paths)["big"][3] == "123456789012345678901234567890"


def test_our_members_come_and_go(tmp_path):
    quarantine = write(opened(save(tmp_path / "in.jsonl", RECORDS)), tmp_path / "quarantine.jsonl", with_ours)
    assert [json.loads(line)["_reason"] for line in quarantine.read_text().splitlines()] == [REASON] * 4
    released = write(opened(quarantine, []), tmp_path / "released.jsonl", lambda chunk: chunk.drop(OURS))
    assert released.read_bytes() == RECORDS.encode()


def test_a_repair_changes_one_value(tmp_path):
    source = opened(save(tmp_path / "in.jsonl", RECORDS))
    out = write(source, tmp_path / "out.jsonl", setting("Amount", [0, 1, 2], [2.5, None, 4.5]))
    expected = RECORDS.replace("1.50", "2.5").replace("1E3", "null").replace("{}", '{"amount":4.5}')
    assert out.read_bytes() == expected.encode()


def test_late_keys_and_types_count_for_the_whole_file(tmp_path):
    content = '{"amount": 1, "code": 5}\n' * 200 + '\n{"amount": 1.5, "code": "n/a", "late": true}\n'
    source = opened(save(tmp_path / "in.jsonl", content), ["amount", "code", "late"], chunk_bytes=500)
    schemas = [chunk.cells().schema for chunk in source.chunks()]
    assert len(schemas) > 3
    assert all(schema == {"amount": pl.Float64, "code": pl.String, "late": pl.Boolean} for schema in schemas)
    assert lines(source)[-2:] == [200, 202]


def test_numbers_among_text_take_its_decimal_mark_and_stay_numbers(tmp_path):
    source = opened(save(tmp_path / "in.jsonl", '{"amount":1.234}\n{"amount":"2,5"}\n'), decimal=",")
    assert next(source.columns())["amount"].to_list() == ["1,234", "2,5"]
    out = write(source, tmp_path / "out.jsonl", setting("amount", [0, 1], ["1,5", "2,0"]))
    assert out.read_text() == '{"amount":1.5}\n{"amount":"2,0"}\n'


@pytest.mark.parametrize(
    ("typed", "number"), [("-2,5", "1,125"), ("1.234,500", "1,125"), ("1,234", "1.125"), ("see 2,5", "1.125")]
)
def test_without_a_setting_the_text_decides_the_mark(tmp_path, typed, number):
    path = save(tmp_path / "in.jsonl", f'{{"amount":1.125}}\n{{"amount":"{typed}"}}\n')
    assert cells(path)["amount"].to_list() == [number, typed]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ('[\n{"amount": 1}\n]', "line 1: this is a JSON array"),
        ('{"amount": 1}\n\n{"amount": 2,}\n', "line 3: not valid JSON"),
        ('{"amount": 1},\n{"amount": 2}\n', "line 1: not valid JSON"),
        ('{"amount": 1},{"amount": 2}\n', "line 1: not valid JSON"),
        ('{"amount": 1}\n{"amount": 2', "line 2: not valid JSON"),
        ('{"amount": 1}\n5\n', "line 2: 5 is not an object"),
        ('{"price": 1}\n', "no column 'amount'"),
        pytest.param('{"amount": ' + "[" * 5000 + "]" * 5000 + "}", "nest over 200 deep", id="deep"),
        pytest.param(
            "".join(f'{{"k{key}": 1}}\n' for key in range(20_001)), "20,000 different keys", id="keys"
        ),
    ],
)
def test_the_message_names_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        cells(save(tmp_path / "in.jsonl", content))


@pytest.mark.parametrize(
    "late",
    [
        '{"amount": 9007199254740993}',
        '{"amount": "2,5"}',
        '{"amount": true}',
        '{"amount": 1e999}',
        '{"amount": 1, "amount": 2}',
        '{"count": 1.5}',
        '{"count": 99999999999999999999}',
        '{"name": 7}',
        '{"name": "\\udc00"}',
        '{"name": "2024-01-01"}',
        '{"none": [1]}',
        '{"new": 1}',
        "{}",
    ],
)
def test_a_record_reads_the_same_late_as_first(tmp_path, late):
    usual = ['{"amount": 1.5, "count": 2, "name": "a", "none": null, "paid": true}'] * 300
    first, last = (
        cells(save(tmp_path / "in.jsonl", "\n".join(records))) for records in ([late, *usual], [*usual, late])
    )
    assert dict(last.schema) == dict(first.schema)
    assert last.rows(named=True) == first.reverse().rows(named=True)


@pytest.mark.parametrize(
    "late", ['{"amount": Inf}', '{"amount": 1}{"amount": 2}', "null", '{"amount": 1}\f', '{"amount":\n1}']
)
def test_a_late_fault_is_refused_with_its_line(tmp_path, late):
    with pytest.raises(DataError, match="line 301"):
        opened(save(tmp_path / "in.jsonl", '{"amount": 1.5}\n' * 300 + late))


def test_a_decimal_comma_far_down_sets_the_mark(tmp_path):
    content = '{"amount": "12"}\n' * 60_000 + '{"amount": "1,5"}\n{"amount": 2.5}\n'
    assert cells(save(tmp_path / "in.jsonl", content))["amount"][-1] == "2,5"


def test_a_key_that_parquet_cannot_hold(tmp_path):
    source = opened(save(tmp_path / "in.jsonl", '{"amount": 1, "a\\u0000": 2}'))
    with pytest.raises(DataError, match="NUL"):
        write(source, tmp_path / "out.parquet")


def test_letter_case_and_spaces_do_not_hide_a_key(tmp_path):
    source = opened(save(tmp_path / "in.jsonl", '{"amount":1}\n' * 300 + '{"Amount ":999}\n{"AMOUNT":2.5}\n'))
    assert source.names() == ["amount"]
    assert next(source.columns())["amount"].to_list()[-3:] == [1, 999, 2.5]
    out = write(source, tmp_path / "out.jsonl", setting("amount", [300], [100.0]))
    assert out.read_text().splitlines()[-2:] == ['{"Amount ":100}', '{"AMOUNT":2.5}']


def test_a_key_that_was_renamed_by_way_of_records_with_both_is_refused(tmp_path):
    path = save(tmp_path / "in.jsonl", '{"amount":1}\n{"amount":2,"Amount":2}\n{"Amount":999}\n')
    with pytest.raises(DataError, match=r"'Amount', with 'amount' and with both.*repeated_header"):
        opened(path)
    assert next(opened(path, repeated_header="first").columns())["amount"].to_list() == [1, 2, None]


def test_keys_that_one_record_has_in_two_cases_are_two_columns(tmp_path):
    path = save(tmp_path / "in.jsonl", '{"amount":1,"id":2,"ID":3}\n{"amount":1,"ID":4}\n')
    assert cells(path).rows() == [(1, 2, 3), (1, None, 4)]
