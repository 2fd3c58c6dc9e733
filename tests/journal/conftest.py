"""Every test that takes `where` runs on SQLite, and on a real PostgreSQL server."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests.journal.support import AT_ONCE, kept
from weir.bus import Bus

STORES = ["sqlite", pytest.param("postgres", marks=pytest.mark.external)]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("weir.bus._durable.run.PATIENCE_S", 0.1)


@pytest.fixture(scope="session")
def postgres():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def run(program, *arguments):
        command = [Path(found).resolve().with_name(program), "-D", folder, *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "weir", "-A", "trust", "-E", "UTF8", "--no-sync", "--locale=C")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''", "start")
        try:
            yield f"postgresql://weir@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def _new_journal(request):
    if request.param == "sqlite":
        return str(request.getfixturevalue("tmp_path") / "journal.db")
    import psycopg

    server, name = request.getfixturevalue("postgres"), f"test_{secrets.token_hex(4)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture(params=STORES)
def where(request):
    return _new_journal(request)


@pytest.fixture(params=["none", *STORES])
def bus_of(request):
    """Makes a bus with each kind of journal, and with none."""
    if request.param == "none":
        return partial(Bus, limits=AT_ONCE)
    return partial(kept, _new_journal(request))
