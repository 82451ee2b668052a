import json
import os
import stat
import sys
from pathlib import Path

import pytest

from outlier_checks.common.errors import DataError
from outlier_checks.io.atomic import replacing_file
from outlier_checks.store.run_folder import RUN_FORMAT, read_summary
from outlier_checks.store.run_writer import replacing_folder
from tests.run_folder.runs import contents, fill, found, names, write_file, write_run

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and modes")


@pytest.mark.parametrize("name", ["run", "a/b/실행 [1] 100%", "x" * 250])
def test_a_rerun_replaces_the_folder_and_leaves_nothing_else(tmp_path, name):
    out = tmp_path / name
    write_run(out, "old")
    for ours in ["released.csv", ".DS_Store", "~$clean.csv", ".~lock.quarantine.csv#", "._clean.csv"]:
        (out / ours).touch()
    write_run(out, "new")
    assert found(out) == contents("new")
    assert names(out.parent) == [out.name]
    assert read_summary(out)["label"] == "new"


@pytest.mark.parametrize("stranger", ["notes.txt", ".git", "released.final.csv", "released.docx", "._notes"])
def test_a_strangers_file_stops_the_run_before_it_starts(tmp_path, stranger):
    write_run(tmp_path / "run", "old")
    (tmp_path / "run" / stranger).write_text("mine")
    with pytest.raises(DataError, match=stranger), replacing_folder(tmp_path / "run"):
        pytest.fail("the run started")
    assert found(tmp_path / "run") == {**contents("old"), stranger: "mine"}
    assert names(tmp_path) == ["run"]


@pytest.mark.parametrize("name", ["clean.csv", "released.csv", "summary.json"])
def test_our_names_alone_do_not_make_a_folder_ours(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(DataError, match="empty folder"):
        write_run(tmp_path, "new")
    assert found(tmp_path) == {name: "{}"}


def test_a_file_that_arrives_during_the_run_is_kept(tmp_path):
    out = tmp_path / "run"
    out.mkdir()
    with pytest.raises(DataError, match="late"), replacing_folder(out) as staged:
        fill(staged, "new")
        (out / "late").write_text("mine")
    assert found(out) == {"late": "mine"}


@posix
@pytest.mark.parametrize(
    "source", ["run/clean.csv", "link.csv", "alias/clean.csv", "run/released.csv", "run"]
)
def test_a_folder_that_holds_an_input_is_refused(tmp_path, source):
    write_run(tmp_path / "run", "old")
    (tmp_path / "data.csv").touch()
    (tmp_path / "link.csv").symlink_to("run/clean.csv")
    (tmp_path / "alias").symlink_to("run")
    (tmp_path / "run/released.csv").symlink_to("../data.csv")
    with pytest.raises(DataError, match="holds the input"):
        write_run(tmp_path / "run", "new", [tmp_path / source])
    write_run(tmp_path / "run", "new", [tmp_path / "run/../data.csv"])
    assert found(tmp_path / "run") == contents("new")


def test_a_file_never_replaces_an_input_or_a_folder(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("mine")
    with pytest.raises(DataError, match="is an input"), replacing_file(data, [data]):
        pass
    with pytest.raises(DataError, match="is a folder"):
        write_file(tmp_path, "new")
    with pytest.raises(DataError, match="is a file"):
        write_run(data, "new")
    with pytest.raises(DataError, match="Cannot write"):
        write_run(data / "run", "new")
    assert found(tmp_path) == {"data.csv": "mine"}


@posix
def test_links_are_followed_and_kept(tmp_path):
    (tmp_path / "latest").symlink_to("real")
    (tmp_path / "current.json").symlink_to("v1.json")
    (tmp_path / "loop").symlink_to("loop")
    for label in ["old", "new"]:
        write_run(tmp_path / "latest", label)
        write_file(tmp_path / "current.json", label)
    assert found(tmp_path / "real") == contents("new")
    assert (tmp_path / "v1.json").read_text() == "new"
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "current.json").is_symlink()
    with pytest.raises(DataError, match="Cannot write"):
        write_run(tmp_path / "loop", "new")


def test_the_current_directory_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match=r"current directory.*inside it"):
        write_run(Path(), "new")


def test_a_mount_point_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path)  # mounting needs privileges
    with pytest.raises(DataError, match=r"mount point.*inside it"):
        write_run(tmp_path, "new")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix
@pytest.mark.parametrize("mask", [0o002, 0o022, 0o027, 0o077])
def test_modes_follow_the_umask_and_a_rerun_never_widens_them(tmp_path, mask):
    out, file = tmp_path / "runs/run", tmp_path / "baseline.json"
    before = os.umask(mask)
    try:
        write_run(out, "old")
        write_file(file, "old")
        assert mode(out) == mode(out.parent) == 0o777 & ~mask
        assert mode(out / "clean.csv") == mode(file) == 0o666 & ~mask
        out.chmod(0o700)
        file.chmod(0o600)
        (out / "clean.csv").chmod(0o600)
        (out / "quarantine.csv").chmod(0o666)
        write_run(out, "new")
        write_file(file, "new")
    finally:
        os.umask(before)
    assert (mode(out), mode(file), mode(out / "clean.csv")) == (0o700, 0o600, 0o600)
    assert mode(out / "quarantine.csv") == 0o666 & ~mask


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "not a run folder: it has no summary"),
        ("[]", "not a run folder"),
        ('{"format": "outlier-che', "damaged"),
        ("[" * 100_000, "damaged"),
        (json.dumps({"format": RUN_FORMAT, "format_version": 1, "files": 3}), "damaged"),
        (json.dumps({"format": RUN_FORMAT, "format_version": 2}), "newer.*Upgrade"),
    ],
    ids=["absent", "foreign", "cut", "deep", "files", "newer"],
)
def test_a_bad_summary_is_explained(tmp_path, text, message):
    if text:
        (tmp_path / "summary.json").write_text(text)
    with pytest.raises(DataError, match=message):
        read_summary(tmp_path)
