import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import require


@pytest.fixture(scope="session")
def postgresql():
    """The address of a throw-away server on loopback."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    require(programs, "needs Debian's postgresql package")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    folder = Path(tempfile.mkdtemp(prefix="outlier-checks-postgres-"))
    if user:
        shutil.chown(folder, user)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    password = os.urandom(12).hex()
    (folder / "password").write_text(password)

    def call(program, *arguments):
        command = [programs[-1] / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    try:
        call(
            "initdb",
            "-U",
            "tester",
            "-A",
            "password",
            "--pwfile",
            folder / "password",
            "-E",
            "UTF8",
            "--no-sync",
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        call("pg_ctl", "-o", options, "-l", folder / "log", "-w", "start")
        try:
            yield f"postgresql+psycopg2://tester:{password}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "-w", "stop")
    finally:
        shutil.rmtree(folder)
