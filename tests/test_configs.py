"""Each file in configs/ runs on its real table, and finds that table's known errors."""

import json
import shutil

import polars as pl
import pytest

import outlier_checks as oc
from tests.support import ROOT, shared_path

TABLES = {
    "bike": "tables/bike.csv",
    "cars": "classic/car_test_frame.csv",
    "diamonds": "tables/diamonds.parquet",
    "flights": "tables/flights.parquet",
    "quickstart": "tables/weather.parquet",
    "taxis": "tables/taxis.parquet",
    "weather": "tables/weather.parquet",
}


def run_config(name, folder):
    checks = oc.load(shutil.copy(ROOT / "configs" / f"{name}.yaml", folder))
    if checks.config.baseline:
        checks.fit(shared_path(TABLES[name])).save(checks.config.baseline)
    return checks.run(shared_path(TABLES[name]))


@pytest.mark.parametrize("name", [path.stem for path in sorted((ROOT / "configs").glob("*.yaml"))])
def test_passes_quietly_and_finds_the_known_errors(name, tmp_path):
    result = run_config(name, tmp_path)
    assert result.passed
    assert result.notes == []
    assert result.findings["row"].n_unique() <= max(5, 0.01 * result.rows["input"])
    for error in json.loads(shared_path("known_errors.json").read_text()):
        if error["data"] == TABLES[name] and (name != "quickstart" or error["columns"] == ["wind_speed"]):
            assert set(error["rows"]) <= set(result.findings["row"]), error["what"]


def test_the_temperature_spike_is_interpolated(tmp_path):
    clean = run_config("weather", tmp_path).clean
    assert 55 < clean.filter(origin="JFK", month=5, day=8)["temp"].min() < 60


@pytest.mark.parametrize(
    ("name", "row", "pattern"),
    [
        ("cars", 13, r"Disp\. 305 is high for Weight 3,320 \(about \d+ is typical\)"),
        ("bike", 9000, r"^atemp 12\.12 is low for temp .*likely a stuck value: 24 rows in a row"),
        ("diamonds", 14635, r"^z 1\.07 is low for .*about 4\.\d+ is typical"),
    ],
)
def test_joint_findings_say_what_is_odd(name, row, pattern, tmp_path):
    findings = run_config(name, tmp_path).findings
    assert findings.filter(pl.col("row") == row)["reason"].str.contains(pattern).any()
