"""The same faults, met by the real command."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from outlier_checks.io.remote import TEMPORARY_PREFIX
from outlier_checks.store.run_folder import read_summary
from tests.run_folder.runs import names

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

ROWS = {"old.csv": 40_000, "new.csv": 50_000}
INPUTS = sorted([*ROWS, "rules.yaml"])


@pytest.fixture
def start(tmp_path):
    for name, rows in ROWS.items():
        amounts = np.random.default_rng(rows).normal(size=rows)
        pl.DataFrame({"shop": np.arange(rows) % 500, "amount": amounts}).write_csv(tmp_path / name)
    (tmp_path / "rules.yaml").write_text("rules:\n  amount: {method: iqr, by: shop}\n")

    def start(command, data, *options, largest_file=resource.RLIM_INFINITY):
        program = (
            f"import resource, signal; resource.setrlimit(resource.RLIMIT_FSIZE, ({largest_file},) * 2)\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "from outlier_checks.cli import main; main()"
        )
        options = [*options, "--no-report"] if command == "check" else options
        arguments = [
            sys.executable,
            "-B",
            "-c",
            program,
            command,
            "rules.yaml",
            data,
            "--out",
            "out",
            *options,
        ]
        return subprocess.Popen(
            arguments, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    return start


def finish(process):
    _, errors = process.communicate(timeout=120)
    return process.returncode, errors


def assert_whole_run(out):
    summary = read_summary(out)
    rows = summary["rows"]
    assert set(names(out)) == {"summary.json", *summary["files"]}
    assert pl.read_csv(out / "clean.csv").height == rows["clean"]
    assert pl.read_csv(out / "quarantine.csv").height == rows["quarantined"]
    assert pl.read_parquet(out / "findings.parquet").height == rows["quarantined"]
    assert rows["clean"] + rows["quarantined"] == rows["input"] in ROWS.values()


def assert_whole_baseline(out):
    assert json.loads(out.read_text())


@pytest.mark.parametrize(
    ("command", "assert_whole", "delays"),
    [("check", assert_whole_run, [0, 0.01, 0.03, 0.06]), ("fit", assert_whole_baseline, [0, 0.001])],
)
def test_a_stopped_command_leaves_a_whole_output_and_the_next_tidies_up(
    tmp_path, start, command, assert_whole, delays
):
    assert finish(start(command, "old.csv"))[0] == 0
    stops = [(signal.SIGINT, delays[1]), *((signal.SIGKILL, delay) for delay in delays)]
    codes = []
    for stop, delay in stops:
        before, process = set(names(tmp_path)), start(command, "new.csv")
        while process.poll() is None and not any(
            name.startswith(TEMPORARY_PREFIX) for name in set(names(tmp_path)) - before
        ):
            time.sleep(0.0002)
        time.sleep(delay)
        process.send_signal(stop)
        codes.append(finish(process)[0])
        assert_whole(tmp_path / "out")
    assert command == "fit" or -signal.SIGKILL in codes  # a baseline may be saved sooner than we can look
    assert finish(start(command, "new.csv"))[0] == 0
    assert names(tmp_path) == sorted([*INPUTS, "out"])


@pytest.mark.parametrize(
    ("command", "formats"), [("check", ["csv", "parquet", "jsonl", "xlsx"]), ("fit", [None])]
)
def test_a_failed_write_exits_with_2_and_keeps_the_old_output(tmp_path, start, command, formats):
    def output():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    assert finish(start(command, "old.csv"))[0] == 0
    before = output()
    for extension in formats:
        options = ["--format", extension] if extension else []
        code, errors = finish(start(command, "new.csv", *options, largest_file=5_000))
        assert code == 2 and "File too large" in errors and "Traceback" not in errors, errors
        assert output() == before


def test_two_commands_at_once_do_not_mix(tmp_path, start):
    processes = [start("check", name) for name in ROWS]
    assert [finish(process)[0] for process in processes] == [0, 0]
    assert_whole_run(tmp_path / "out")
    assert names(tmp_path) == sorted([*INPUTS, "out"])
