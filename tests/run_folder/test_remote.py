"""Data, baselines and run folders in a bucket of a real S3 server."""

import itertools
import json
import os
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.common.locations import location, without_credentials
from outlier_checks.io.open_data import open_data
from outlier_checks.io.remote import Remote
from outlier_checks.store.run_folder import StoredRun, list_runs
from outlier_checks.store.run_writer import RemoteRunUpload, replacing_folder
from tests.run_folder.runs import FILES, contents, fill, write_file, write_run
from tests.servers import S3_KEY, S3_SECRET
from tests.support import ROOT, run

AT_MOST_100 = {"amount": {"method": "range", "max": 100}}


@pytest.fixture
def store(s3_url):
    """A client of our own that goes straight to the server."""
    import s3fs

    return s3fs.S3FileSystem(endpoint_url=os.environ["AWS_ENDPOINT_URL"], use_listings_cache=False)


def visible(store, url):
    """What a program sees that knows nothing of our hidden uploads."""
    paths = [path for path in store.find(url) if "/." not in path]
    return {path.rpartition("/")[2]: store.cat_file(path).decode() for path in paths}


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            while True:
                [sender, *_], _, _ = select.select([self.request, upstream], [], [])
                if not (block := sender.recv(1 << 16)):
                    return
                if re.match(rb"(GET|PUT|POST|HEAD|DELETE) /", block) and not self.server.allows():
                    return
                (upstream if sender is self.request else self.request).sendall(block)


@pytest.fixture
def proxy(store, monkeypatch):
    """Stands between the product and the server, and drops each request for which `allows()` is false."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.allows = True, lambda: True
        server.target = "127.0.0.1", urlsplit(os.environ["AWS_ENDPOINT_URL"]).port
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setattr(type(store), "retries", 1)
        yield server
        server.shutdown()


def only_first(count, then=lambda: None):
    requests = itertools.count()
    return lambda: next(requests) < count or then()


def whole_run_at(store, url):
    """The label of the run that our readers find. Other readers must find the same, or no summary."""
    [found], problems = list_runs(url)
    label, seen = found.summary["label"], visible(store, url)
    assert not problems and [found.file(name).read_text() for name in FILES] == [label] * len(FILES)
    assert "summary.json" not in seen or seen == contents(label)
    return label


def test_a_connection_lost_at_any_request_leaves_one_whole_run(s3_url, store, proxy):
    outcomes = []
    for count in itertools.count():
        write_run(s3_url, f"old {count}")
        assert len(store.find(s3_url)) == 3  # what the last interruption left is gone
        if outcomes[-2:] == ["new, and no error"] * 2:
            break
        proxy.allows, ending = only_first(count), ", and no error"
        try:
            write_run(s3_url, f"new {count}")
        except oc.DataError as error:
            assert s3_url in str(error)
            ending = ""
        proxy.allows = lambda: True
        outcomes.append(whole_run_at(store, s3_url).removesuffix(f" {count}") + ending)
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["old", "new", "new, and no error"]
    assert len(outcomes) > 15


def test_a_writer_killed_again_and_again(s3_url, store, proxy):
    script = "import sys; from runs import write_run; write_run(*sys.argv[1:])"
    write_run(s3_url, "old")
    labels = ["old"]
    for count in (4, 15, 21):
        labels.append(f"killed at {count}")
        writer = subprocess.Popen(
            [sys.executable, "-c", script, s3_url, labels[-1]], cwd=ROOT / "tests/run_folder"
        )
        proxy.allows = only_first(count, writer.kill)
        assert writer.wait(120) < 0
        proxy.allows = lambda: True
        assert whole_run_at(store, s3_url) in labels
    write_run(s3_url, "last")
    assert whole_run_at(store, s3_url) == "last" and len(store.find(s3_url)) == 3


def test_a_second_writer_at_any_request_also_succeeds_and_never_mixes(s3_url, store, proxy):
    for count in range(20):
        labels, requests, second = [f"first {count}", f"second {count}"], itertools.count(), []

        with ThreadPoolExecutor(1) as pool:

            def hold_up_the_first(count=count, requests=requests, second=second, pool=pool):
                if next(requests) == count:
                    second.append(pool.submit(write_run, s3_url, f"second {count}", lock_seconds=120))
                    wait(second, 0.3)
                return True

            proxy.allows = hold_up_the_first
            write_run(s3_url, labels[0], lock_seconds=120)
            second[0].result()
        assert whole_run_at(store, s3_url) in labels


def test_an_unreachable_store_is_an_error_and_never_an_empty_one(s3_url, store, proxy):
    write_file(f"{s3_url}/file", "old")
    proxy.allows = lambda: False
    for attempt in (
        lambda: list_runs(s3_url),
        lambda: write_file(f"{s3_url}/file", "new"),
        lambda: oc.Baseline.load(f"{s3_url}/baseline.json"),
        lambda: run(AT_MOST_100, f"{s3_url}/file"),
    ):
        with pytest.raises(oc.DataError, match="that the store can be reached") as error:
            attempt()
        assert not re.search(f"{S3_KEY}|{S3_SECRET}", "".join(traceback.format_exception(error.value)))
    assert store.cat_file(f"{s3_url}/file") == b"old"


def test_other_peoples_files_are_never_replaced(s3_url, store):
    store.pipe_file(f"{s3_url}/mine/clean.csv", b"amount\n1\n")
    with pytest.raises(oc.DataError, match=r"not part of a run \(clean.csv\)"):
        write_run(f"{s3_url}/mine", "new")
    with pytest.raises(oc.DataError, match="it is a file"):
        write_run(f"{s3_url}/mine/clean.csv", "new")
    with pytest.raises(oc.ConfigError, match="is not a baseline"):
        oc.load({"rules": AT_MOST_100}).fit(pl.DataFrame({"amount": [1]})).save(f"{s3_url}/mine/clean.csv")
    write_run(f"{s3_url}/run", "old")
    for root in (s3_url, s3_url.replace("s3:", "s3a:")):
        with pytest.raises(oc.DataError, match="holds the input"):
            write_run(f"{s3_url}/run", "new", [f"{root}/run/clean.csv"])
    write_run(f"{s3_url}/run", "old", [f"{s3_url}/run2/clean.csv"])
    with pytest.raises(oc.DataError, match="late"), replacing_folder(f"{s3_url}/run") as staged:
        fill(staged, "new")
        store.pipe_file(f"{s3_url}/run/late.txt", b"")
    assert len(store.find(s3_url)) == 5 and StoredRun.open(f"{s3_url}/run").summary["label"] == "old"


def test_a_rerun_removes_the_files_that_it_does_not_write(s3_url, store):
    checks = oc.load({"rules": AT_MOST_100})
    checks.run(pl.DataFrame({"amount": [1, 2]})).write(s3_url, report=False)
    assert store.exists(f"{s3_url}/clean.parquet")
    checks.run(pl.DataFrame({"amount": [500, 600]})).write(s3_url, report=False)
    assert not store.exists(f"{s3_url}/clean.parquet")


def test_input_files_folders_and_patterns(tmp_path, s3_url, store):
    for name, amount in [("month=2/a [1].csv", 1), ("month=10/b.csv", 500), ("_temporary/c.csv", 900)]:
        store.pipe_file(f"{s3_url}/sales/{name}", f"amount\n{amount}\n".encode())
    files = [f"{s3_url}/sales/month=2/a [1].csv", f"{s3_url}/sales/month=10/b.csv"]
    for data in (files, f"{s3_url}/sales", f"{s3_url}/sales/", f"{s3_url}/sales/*/*.csv", files[1]):
        run(AT_MOST_100, data).write(tmp_path / "run", report=False)
        recorded = json.loads((tmp_path / "run" / "summary.json").read_text())["input"]["files"]
        assert recorded == (files[1:] if data == files[1] else files)
        assert pl.read_parquet(tmp_path / "run" / "findings.parquet")["file", "line"].rows() == [
            (files[1], 2)
        ]
    with pytest.raises(oc.DataError, match=f"^{s3_url}/typo.csv does not exist"):
        run(AT_MOST_100, f"{s3_url}/typo.csv")
    with pytest.raises(oc.DataError, match=f"^{files[1]} has no column 'price'"):
        run({"price": "iqr"}, files[1])


def test_a_mistyped_bucket_is_not_created(s3_url, store):
    with pytest.raises(oc.DataError, match="s3://no-such-bucket/x"):
        run(AT_MOST_100, "s3://no-such-bucket/x.csv")
    assert not store.exists("no-such-bucket")


def test_another_fsspec_store(tmp_path):
    url, data = f"memory://{tmp_path.name}", pl.DataFrame({"amount": [*range(50), 5000]})
    checks = oc.load({"rules": {"amount": "iqr"}, "baseline": f"{url}/baseline [1].json"})
    for _ in range(2):
        checks.fit(data).save(f"{url}/baseline [1].json")
        checks.run(data).write(f"{url}/run", report=False)
    assert run(AT_MOST_100, f"{url}/run/clean.parquet").rows["clean"] == 50


def test_a_url_is_never_a_local_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checks, data = oc.load({"rules": AT_MOST_100}), pl.DataFrame({"amount": [1]})
    for attempt in (checks.run(data).write, checks.fit(data).save, checks.run, oc.Baseline.load):
        with pytest.raises(oc.ConfigError, match=r"nosuch://me:\*\*\*@lake/x"):
            attempt("nosuch://me:hunter2@lake/x")
    assert not list(tmp_path.iterdir())
    assert location((tmp_path / "a b").as_uri()) == tmp_path / "a b"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:p@ss/w:rd@host:5432/db", "postgresql://me:***@host:5432/db"),
        ("postgresql://postgres:postgres@host/db", "postgresql://postgres:***@host/db"),
        ("https://token@host/a.csv", "https://***@host/a.csv"),
        (
            "https://host/a?X-Amz-Credential=k&X-Amz-Signature=s&v=1",
            "https://host/a?X-Amz-Credential=***&X-Amz-Signature=***&v=1",
        ),
        ("dblink('host=db password=hunter2', 'select 1')", "dblink('host=db password=***', 'select 1')"),
        ("abfs://container@account/a", "abfs://container@account/a"),
    ],
)
def test_credentials_are_masked(url, shown):
    assert without_credentials(url) == shown


def test_a_password_with_a_space_or_in_a_wrong_setting_is_masked():
    assert without_credentials("postgresql://etl:s3 cr3t@db/x") == "postgresql://etl:***@db/x"
    with pytest.raises(oc.ConfigError, match=r"etl:\*\*\*@"):
        oc.load({"ledger": ["postgresql://etl:secret@db/x"], "rules": AT_MOST_100})


def test_tables_that_other_machines_upload_become_part_of_the_run(tmp_path, s3_url, store):
    write_run(s3_url, "old")
    upload = RemoteRunUpload(s3_url)
    fill(tmp_path, "new")
    (tmp_path / "clean.csv").unlink()
    with pytest.raises(oc.DataError):
        upload.publish(tmp_path)
    assert whole_run_at(store, s3_url) == "old"
    store.pipe_file(f"{upload.url}/clean.csv/part-0", b"new")
    upload.publish(tmp_path)
    assert (StoredRun.open(s3_url).file("clean.csv") / "part-0").read_text() == "new"


def test_a_file_on_a_web_server(tmp_path):
    (tmp_path / "sales.csv").write_text("amount\n1\n500\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/sales.csv"
        run(AT_MOST_100, f"{url}?token=hunter2").write(tmp_path / "run", report=False)
        with pytest.raises(oc.DataError, match=r"typo\.csv"):
            run(AT_MOST_100, url.replace("sales", "typo"))
        server.shutdown()
    assert StoredRun.open(tmp_path / "run").summary["input"]["files"] == [url]


@pytest.mark.parametrize(
    ("module", "data", "extra"),
    [("s3fs", "s3://lake/a.csv", "s3"), ("duckdb", oc.Query("duckdb:///:memory:", "select 1"), "duckdb")],
)
def test_an_absent_library_names_its_extra(monkeypatch, module, data, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(oc.ConfigError, match=rf"needs {module}.*outlier-checks\[{extra}\]"):
        run(AT_MOST_100, data)


def test_a_note_on_a_remote_file_is_given_once_however_often_it_is_read(tmp_path):
    url = f"memory://{tmp_path.name}/units.csv"
    Remote(url).write("", b"id,amount\n,kg\n1,5\n2,6\n")
    source = open_data(url, ["amount"], oc.load({"rules": AT_MOST_100}).config)
    for _ in range(2):
        next(source.chunks())  # a pass that stops early keeps nothing, like one over a large file
    assert source.notes == [f"{url}, line 2 holds units, not data. It is not in the outputs."]
