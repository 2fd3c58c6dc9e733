"""Real sites to browse, on loopback, for the tests and the benchmarks.

`.ci/install-programs` installs them. One that is missing skips the test, and outside pytest it ends
the script with the same reason.
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.servers import Processes, free_port, until
from tests.sites.oscar.accounts import ADMIN, CUSTOMER, GROUPS, USER_TO_EDIT

__all__ = ["ADMIN", "CUSTOMER", "GROUPS", "USER_TO_EDIT", "manual", "miniwob", "oscar"]

PROGRAMS = Path(__file__).parents[2] / ".programs"


@dataclass(frozen=True)
class StaticSite:
    url: str
    root: Path


@dataclass(frozen=True)
class Shop:
    url: str
    folder: Path

    def query(self, sql, *params):
        """The rows that a statement gives in the site's own database. A change is committed."""
        with closing(sqlite3.connect(self.folder / "db.sqlite3", timeout=20)) as database, database:
            return database.execute(sql, params).fetchall()

    @contextmanager
    def holding_orders(self):
        """In this block an order is committed, but its answer waits, for a minute at most.

        It yields a function that says whether an answer has been held back yet.
        """
        hold, held = self.folder / "hold", self.folder / "held"
        held.unlink(missing_ok=True)
        hold.touch()
        try:
            yield held.exists
        finally:
            hold.unlink()


@contextmanager
def oscar():
    """A fresh copy of a Django Oscar shop, with `/dashboard/` and Django's `/admin/`."""
    template = _installed("Django Oscar", PROGRAMS / "oscar/template")
    with tempfile.TemporaryDirectory() as temporary:
        folder, port = Path(temporary), free_port()
        shutil.copytree(template, folder, dirs_exist_ok=True)
        command = [PROGRAMS / "oscar/bin/python", "-m", "django", "runserver", f"127.0.0.1:{port}"]
        command += ["--noreload", "--insecure", "--skip-checks", "--settings=settings"]
        project = str(Path(__file__).with_name("oscar"))
        with _serving(folder, port, command, PYTHONPATH=project) as url:
            yield Shop(url, folder)


@contextmanager
def manual():
    """Python 3.11's manual, as Debian packages it."""
    search = _installed("Python's manual", Path("/usr/share/doc/python3.11/html/search.html"))
    with _static(search.parent) as site:
        yield site


@contextmanager
def miniwob():
    """MiniWoB's tasks, each at an address such as `/miniwob/click-button.html`."""
    with _static(_installed("MiniWoB", PROGRAMS / "miniwob/miniwob/html")) as site:
        yield site


def _installed(name, path):
    if not path.exists():
        pytest.skip(f"{name} is not installed: run .ci/install-programs")
    return path


@contextmanager
def _static(root):
    port = free_port()
    command = [sys.executable, "-m", "http.server", port, "-b", "127.0.0.1", "-d", root]
    with tempfile.TemporaryDirectory() as folder, _serving(Path(folder), port, command) as url:
        yield StaticSite(url, root)


@contextmanager
def _serving(folder, port, command, **env):
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert server.poll() is None, server.log.read_text()
        try:
            response = client.get(url)
        except httpx.TransportError:
            return False
        assert response.is_success, server.log.read_text()
        return True

    with Processes(folder) as processes:
        server = processes.start(*command, **env)
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=20) as client:
            until(answers, seconds=40)
        yield url
