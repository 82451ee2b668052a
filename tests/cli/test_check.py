import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outlier_checks as oc
from tests.support import command

DATA = "id,amount,note\n007,1.50,NA\n008,2.50,\n009,3.50,x\n010,4.50,y\n011,99.00,z\n012,-5,w\n"
RULES = """\
key: id
rules:
  amount: {method: iqr, side: upper}
  refund: {column: amount, method: range, min: 0, action: drop}
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "data.csv").write_text(DATA)
    (tmp_path / "rules.yaml").write_text(RULES)
    return tmp_path


def check(job, *more):
    return command("check", "rules.yaml", "data.csv", "--out", "run", *more, cwd=job)


def test_check_writes_the_run_folder(job):
    done, folder = check(job), job / "run"
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("PASSED  6 rows: 4 clean, 1 quarantined, 1 dropped")
    lines = DATA.splitlines()
    assert (folder / "clean.csv").read_text().splitlines() == lines[:5]
    assert (folder / "dropped.csv").read_text().splitlines() == [lines[0], lines[6]]
    assert (folder / "quarantine.csv").read_text().splitlines()[1].startswith(f"{lines[5]},4,amount,")
    findings = pl.read_parquet(folder / "findings.parquet")
    assert findings.select("row", "rule", "key", "line").rows() == [
        (4, "amount", "011", 6),
        (5, "refund", "012", 7),
    ]
    summary = json.loads((folder / "summary.json").read_bytes())
    assert summary["rows"] == {"input": 6, "clean": 4, "quarantined": 1, "dropped": 1}
    assert summary["input"]["sha256"] == hashlib.sha256((job / "data.csv").read_bytes()).hexdigest()
    assert oc.load(summary["rules"]).rules == oc.load(job / "rules.yaml").rules
    assert "report.html" in summary["files"]


def test_fit_then_a_failing_night(job):
    (job / "rules.yaml").write_text(f"baseline: b.json\n{RULES}")
    assert command("fit", "rules.yaml", "data.csv", cwd=job).returncode == 0
    assert check(job, "--no-report").returncode == 0
    (job / "data.csv").write_text("id,amount\n1,150\n2,250\n3,350\n")
    done = check(job, "--no-report")
    assert done.returncode == 1
    assert "more than max_removed 10%" in done.stdout
    assert not {"clean.csv", "report.html"} & {path.name for path in (job / "run").iterdir()}
    summary = json.loads((job / "run/summary.json").read_bytes())
    assert (summary["passed"], summary["baseline"]["sha256"]) == (
        False,
        hashlib.sha256((job / "b.json").read_bytes()).hexdigest(),
    )


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("data.csv", None, "data.csv"),
        ("data.csv", "id,amont\n1,2\n", "Did you mean 'amont'?"),
        ("rules.yaml", "rules: {amount: irq}", "rules.yaml:1"),
        ("rules.yaml", "baseline: b.json\nrules: {amount: iqr}", "does not exist"),
        ("rules.yaml", "baseline: other.json\nrules: {amount: iqr}", "fitted for other rules"),
    ],
)
def test_bad_input_is_one_message_and_changes_nothing(job, file, text, words):
    oc.load({"rules": {"amount": "mad"}}).fit(job / "data.csv").save(job / "other.json")
    oc.load(job / "rules.yaml").run(job / "data.csv").write(job / "run", report=False)
    (job / file).write_text(text) if text else (job / file).unlink()
    before = {path: path.is_file() and path.read_bytes() for path in job.rglob("*")}
    done = check(job)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert words in done.stderr
    assert {path: path.is_file() and path.read_bytes() for path in job.rglob("*")} == before


def test_wrong_usage_exits_2(job):
    assert command("check", "rules.yaml", cwd=job).returncode == 2


def test_control_codes_in_cells_do_not_reach_the_terminal(job):
    (job / "data.csv").write_text("id,\x1b[2Jname\n1,2\n")
    assert "\\x1b[2Jname" in check(job).stderr


def test_help_imports_no_data_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "outlier_checks", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"polars", "numpy", "pandas", "pyarrow", "pydantic", "matplotlib"}


@pytest.mark.parametrize("frozen", [False, True])
def test_a_file_in_many_pieces_gives_what_the_frame_gives(tmp_path, frozen):
    rng = np.random.default_rng(8)
    frame = pl.DataFrame(
        {"g": rng.choice(list("abc"), 3000), "x": rng.standard_t(3, 3000), "y": rng.normal(size=3000)}
    )
    paths = [tmp_path / f"{part}.parquet" for part in range(3)]
    for part, path in enumerate(paths):
        frame.slice(part * 1000, 1000).write_parquet(path)
    checks = oc.load(
        {
            "rules": {
                "x": {"method": "iqr", "by": "g"},
                "y": {"method": "zscore", "threshold": 2, "action": "clip"},
            }
        }
    )
    baseline = checks.fit(paths) if frozen else None
    expected, folder = checks.run(frame, baseline), checks.run(paths, baseline).write(tmp_path / "run")
    assert_frame_equal(pl.read_parquet(folder / "clean.parquet"), expected.clean)
    assert_frame_equal(pl.read_parquet(folder / "quarantine.parquet"), expected.quarantined)
    assert_frame_equal(
        pl.read_parquet(folder / "findings.parquet").select(expected.findings.columns), expected.findings
    )


def test_a_frame_writes_its_folder_as_parquet(tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 99], "tags": [["a"]] * 5}).to_pandas()
    folder = oc.load({"rules": {"x": "iqr"}}).run(frame).write(tmp_path / "run")
    assert pl.read_parquet(folder / "quarantine.parquet").select("x", "tags", "_row").rows() == [
        (99, ["a"], 4)
    ]


def test_a_reader_that_has_left_does_not_fail_the_batch(job):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-m", "outlier_checks", "check", "rules.yaml", "data.csv", "--out", "run"]
    done = subprocess.run(arguments, cwd=job, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_notebooks_backend_does_not_cost_the_charts(job):
    environment = os.environ | {"MPLBACKEND": "module://not_installed.backend_inline"}
    done = command("check", "rules.yaml", "data.csv", "--out", "run", cwd=job, env=environment)
    assert done.stderr == "" and "<svg" in (job / "run" / "report.html").read_text("utf-8")


def test_fit_tells_of_the_cells_that_it_could_not_read(job):
    (job / "data.csv").write_text("amount\n" + "5 kg\n" * 30 + "11 lb\n" * 2)
    done = command("fit", "rules.yaml", "data.csv", "--out", "b.json", cwd=job)
    assert "Left out 2 unreadable cells of 'amount', such as '11 lb'" in done.stdout


@pytest.mark.parametrize("arguments", [("init", "data.csv"), ("export", "--to", "json-schema")])
def test_a_result_that_standard_output_cannot_take_is_an_error(job, arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "outlier_checks", *arguments],
            cwd=job,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (done.returncode, done.stderr) == (
        2,
        "Error: Cannot write to standard output: No space left on device.\n",
    )
