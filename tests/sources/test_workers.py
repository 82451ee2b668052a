"""Two workers that share only a bucket and a database go through fit, check, decide, rerun and release."""

import io
import os
import re
import shutil
from urllib.parse import urlsplit

import polars as pl

from tests.servers import S3_KEY, S3_SECRET
from tests.support import command


def sales(first_id, odd):
    rows = (f"{first_id + at},{odd.get(at, 40 + at % 21 + at % 7 / 10)}\n" for at in range(200))
    return ("id,amount\n" + "".join(rows)).encode()


def test_two_workers_with_no_shared_disk(tmp_path, s3_url, postgresql_url):
    import s3fs

    store, runs, printed = s3fs.S3FileSystem(use_listings_cache=False), f"{s3_url}/runs", []
    password = urlsplit(postgresql_url).password
    store.pipe_file(f"{s3_url}/history/1.csv", sales(0, {}))
    store.pipe_file(f"{s3_url}/today.csv", sales(1000, {1: 900, 2: 5100, 3: 7000}))

    def on(worker, *arguments):
        """Each command gets a new disk, with nothing on it but the rules."""
        (disk := tmp_path / worker).mkdir()
        rules = f"key: id\nbaseline: {s3_url}/baseline.json\nledger: {postgresql_url}\nrules: {{amount: iqr}}"
        (disk / "rules.yaml").write_text(rules)
        own = {"HOME": str(disk), "TMPDIR": str(disk), "PGPASSWORD": password}
        done = command(*arguments, cwd=disk, env=os.environ | own)
        assert done.returncode == 0, done.stderr
        assert not list(disk.glob("outlier-checks-*")) and not list(disk.glob("s3:*"))
        shutil.rmtree(disk)
        printed.append(done.stdout + done.stderr)
        return done.stdout

    def rows(name):
        return dict(pl.read_csv(io.BytesIO(store.cat_file(name)))["id", "amount"].rows())

    check = "check", "rules.yaml", f"{s3_url}/today.csv", "--out", f"{runs}/today"
    on("a", "fit", "rules.yaml", f"{s3_url}/history")
    on("b", *check)
    assert list(rows(f"{runs}/today/quarantine.csv")) == [1001, 1002, 1003]

    on("a", "decide", f"{runs}/today", "--key", "1001", "--approve", "--by", "ana")
    on("b", *check, "--no-report")
    assert rows(f"{runs}/today/clean.csv")[1001] == 900

    on("a", "decide", f"{runs}/today", "--key", "1002", "--set", "amount=51", "--by", "ana")
    assert "ana" in on("b", "explain", runs, "--key", "1002")
    on("b", "release", runs, "--new", "--out", f"{s3_url}/releases/1.csv")
    on("a", "release", runs, "--new", "--out", f"{s3_url}/releases/2.csv")
    assert [rows(f"{s3_url}/releases/{number}.csv") for number in (1, 2)] == [{1002: 51}, {}]

    stored = b"".join(map(store.cat_file, store.find(s3_url))) + "".join(printed).encode()
    assert not re.search(f"{password}|{S3_KEY}|{S3_SECRET}".encode(), stored)
