"""Real servers and `weir` processes, on loopback, for the tests and the benchmarks."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


@contextmanager
def postgres():
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    initdb, port = Path(debian or program("initdb")).resolve(), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def run(name, *arguments):
        command = [initdb.with_name(name), "-D", folder, *arguments]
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


def new_database(server):
    import psycopg

    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


class Processes:
    """Whatever is still running is killed at the end of the `with` block."""

    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def start(self, *command, **env):
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self._started.append(process)
        return process

    def weir(self, *arguments, **env):
        """A server or a worker, once it is ready. A server has a `url`."""
        process = self.start(Path(sys.executable).with_name("weir"), *arguments, **env)

        def ready():
            assert process.poll() is None, process.log.read_text()
            return re.search(r"Serving .* at (\S+)\n|Working for", process.log.read_text())

        process.url = until(ready)[1]
        return process

    def temporal(self, port):
        command = [program("temporal"), "server", "start-dev", "--ip", "127.0.0.1", "--headless"]
        process = self.start(*command, "--port", port, "--db-filename", "temporal.db")
        described = ["temporal", "operator", "namespace", "describe", "-n", "default"]
        described += ["--address", f"127.0.0.1:{port}"]
        until(lambda: subprocess.run(described, capture_output=True).returncode == 0)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self._started:
            with suppress(ProcessLookupError):
                process.kill()
            process.wait()
