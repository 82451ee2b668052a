import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from outlier_checks.common.errors import DataError
from outlier_checks.io.atomic import replacing_file
from outlier_checks.store.run_writer import replacing_folder
from tests.run_folder.runs import contents, fill, found, names, write_file, write_run
from tests.support import ROOT

HERE = ROOT / "tests" / "run_folder"
resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGINT"])
@pytest.mark.parametrize("kind", ["folder", "two renames", "file"])
def test_a_stop_at_any_line_leaves_the_old_or_the_new(tmp_path, kind, signal):
    command = [sys.executable, "interrupt.py", tmp_path, kind, signal]
    lines = subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    stops = [json.loads(line) for line in lines]
    whole = ["old", "new"] if kind == "file" else [contents("old"), contents("new")]
    assert len(stops) > 50
    assert [stops[0]["left"], stops[-1]["left"]] == whole
    for stop in stops:
        if stop["left"] is None:
            assert (kind, signal, stop["tidied"]) == ("two renames", "SIGKILL", contents("old"))
        else:
            assert stop["left"] in whole and stop["tidied"] == stop["left"]
        assert stop["names"] == ["next", "out"]


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


WRITERS = {
    "python": lambda frame, path: path.write_text(frame.write_csv()),
    "csv": lambda frame, path: frame.write_csv(path),
    "parquet": lambda frame, path: frame.write_parquet(path),
    "sink": lambda frame, path: frame.lazy().sink_parquet(path),
    "json lines": lambda frame, path: frame.write_ndjson(path),
    "arrow": lambda frame, path: pq.write_table(frame.to_arrow(), path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_failed_write_is_explained_and_keeps_the_old(tmp_path, writer):
    frame = pl.DataFrame({"x": np.random.default_rng(0).random(300_000)})
    write_run(tmp_path / "run", "old")
    write_file(tmp_path / "file", "old")
    with files_limited_to(1_000_000):
        with pytest.raises(DataError, match="File too large"), replacing_folder(tmp_path / "run") as staged:
            WRITERS[writer](frame, staged / "clean")
        with pytest.raises(DataError, match="File too large"), replacing_file(tmp_path / "file") as staged:
            WRITERS[writer](frame, staged)
    assert found(tmp_path / "run") == contents("old")
    assert (tmp_path / "file").read_text() == "old"
    assert names(tmp_path) == ["file", "run"]


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_failure_leaves_not_even_the_parents(tmp_path, replacing, error):
    with pytest.raises(error), replacing(tmp_path / "a/b/out"):
        raise error
    assert names(tmp_path) == []


def test_of_two_overlapping_runs_the_last_to_finish_wins(tmp_path):
    with replacing_folder(tmp_path / "run") as slow:
        fill(slow, "slow")
        write_run(tmp_path / "run", "quick")
        assert found(tmp_path / "run") == contents("quick")
    assert found(tmp_path / "run") == contents("slow")
    assert names(tmp_path) == ["run"]


def test_many_runs_at_once_all_succeed_and_do_not_mix(tmp_path):
    script = (
        "import sys, pathlib; from runs import write_run\n"
        "for _ in range(25): write_run(pathlib.Path(sys.argv[1]), sys.argv[2])"
    )

    def run(label):
        subprocess.run([sys.executable, "-c", script, tmp_path / "run", label], cwd=HERE, check=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, "abc"))
    assert found(tmp_path / "run") in [contents(label) for label in "abc"]
    assert names(tmp_path) == ["run"]
