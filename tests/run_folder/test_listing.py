"""Finding the runs in a folder of run folders, on a disk and in a bucket."""

import json

import fsspec
import pytest

from outlier_checks.store.run_folder import RUN_FORMAT, RunReplaced, StoredRun, list_runs
from tests.run_folder.runs import write_run


@pytest.fixture(params=["disk", "bucket"])
def root(request, tmp_path):
    return (
        str(tmp_path / "runs [1]") if request.param == "disk" else request.getfixturevalue("s3_url") + "[1]"
    )


def put(place, text):
    store, path = fsspec.url_to_fs(place, auto_mkdir=True) if "://" not in place else fsspec.url_to_fs(place)
    store.pipe_file(path, text.encode())


def test_runs_at_any_depth_and_the_bad_ones_by_name(root):
    assert list_runs(root) == ([], {})
    for name in ("b", "a/2024/01"):
        write_run(f"{root}/{name}", name)
    put(f"{root}/damaged/summary.json", "{")
    put(f"{root}/foreign/summary.json", "{}")
    put(f"{root}/newer/summary.json", json.dumps({"format": RUN_FORMAT, "format_version": 99}))
    put(f"{root}/partial/findings.parquet", "")
    put(f"{root}/notes/readme.txt", "")
    runs, problems = list_runs(root)
    assert [run.file("clean.csv").read_text() for run in runs] == ["a/2024/01", "b"]
    assert list(problems) == [f"{root}/{name}" for name in ("damaged", "foreign", "newer", "partial")]
    assert all(name in message for name, message in problems.items())
    assert [str(run) for run in list_runs(f"{root}/b").runs] == [f"{root}/b"]
    assert not runs[0].file("dropped.csv").exists()


def test_a_link_to_a_run_does_not_count_it_twice(tmp_path):
    write_run(tmp_path / "runs" / "2024" / "01", "first")
    (tmp_path / "runs" / "latest").symlink_to("2024/01")
    (tmp_path / "runs" / "loop").symlink_to("loop")
    assert [run.location.name for run in list_runs(tmp_path / "runs").runs] == ["01"]


def test_a_reader_notices_a_rerun(root):
    write_run(root, "old")
    run = StoredRun.open(root)
    write_run(root, "new")
    with pytest.raises(RunReplaced):
        run.file("clean.csv")
        run.check_current()
