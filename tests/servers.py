"""Real servers on loopback, as fixtures: PostgreSQL, and SeaweedFS for S3. tests/conftest.py imports them."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import require

S3_KEY, S3_SECRET = "dummy-access-key", "dummy-secret-key"


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def start_postgresql(stack):
    """The URL of a new server, which stops when `stack` closes."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    require(programs, "needs Debian's postgresql package")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outlier-checks-postgres-")))
    if user:
        shutil.chown(folder, user)
    [port], password = free_ports(1), os.urandom(12).hex()
    (folder / "password").write_text(password)

    def call(program, *arguments):
        command = [programs[-1] / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    call(
        "initdb", "-U", "tester", "-A", "password", "--pwfile", folder / "password", "-E", "UTF8", "--no-sync"
    )
    call("pg_ctl", "-o", f"-h 127.0.0.1 -p {port} -k '' -c fsync=off", "-l", folder / "log", "-w", "start")
    stack.callback(call, "pg_ctl", "-m", "immediate", "-w", "stop")
    return f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"


def execute(url, sql):
    import psycopg2

    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgresql_server():
    with ExitStack() as stack:
        yield start_postgresql(stack)


@pytest.fixture
def postgresql_url(postgresql_server):
    """`postgresql://user:password@127.0.0.1:port/name` of a new, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    execute(postgresql_server, f"create database {name}")
    return f"{postgresql_server.rpartition('/')[0]}/{name}"


def start_s3(stack):
    """The environment variables that lead to a new server and to no other. It has the bucket `lake`."""
    weed = shutil.which("weed")
    require(weed and find_spec("s3fs"), "needs s3fs, and SeaweedFS's `weed` on the PATH")
    import s3fs

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outlier-checks-s3-")))
    credentials = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        weed,
        "server",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        "-s3",
        "-volume.max=100",
    ]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", f"-s3.config={folder}/s3.json"]
    command += ["-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3", f"-filer.localSocket={folder}/filer"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    log = stack.enter_context((folder / "log").open("w"))
    server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    stack.callback(server.wait)
    stack.callback(server.kill)

    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    store = s3fs.S3FileSystem(key=S3_KEY, secret=S3_SECRET, endpoint_url=endpoint)
    deadline = time.monotonic() + 120
    while True:
        try:
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            store.makedirs("lake", exist_ok=True)
            for _ in range(10):  # the first write succeeds at once, but the next waits for more volumes
                store.pipe_file("lake/ready", b"ready")
            break
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.2)
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": S3_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture(scope="session")
def s3_server():
    with ExitStack() as stack:
        yield start_s3(stack)


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """`s3://lake/name` of a new, empty folder. This process and its children are set up to reach it."""
    import s3fs

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    return f"s3://lake/{uuid.uuid4().hex}"
