"""Starting the server in a process of its own, and asking it how it fared."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from threading import Timer
from urllib.parse import urlsplit

import msgspec

from weir.bus.errors import ConfigError

from .._process import allow_many_files
from .profile import Profile
from .simulation import FIGURES_PATH, Figures

_START_S, _ANSWER_S = 120.0, 30.0


@dataclass(frozen=True)
class WireServer:
    url: str
    pid: int

    def figures(self) -> Figures | None:
        """The server's figures since the last call, or `None` if it does not answer."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=_ANSWER_S)
        try:
            connection.request("POST", FIGURES_PATH, b"{}")
            return msgspec.json.decode(connection.getresponse().read(), type=Figures)
        except (OSError, HTTPException):
            return None
        finally:
            connection.close()


@contextmanager
def wire_process(model: str = "stand-in", profile: Profile | None = None) -> Iterator[WireServer]:
    """Serves the simulated `model`, `sim` or `stand-in`, until the block or this process ends."""
    allow_many_files()
    settings = msgspec.json.encode(profile or Profile()).decode()
    with child_process(str(__package__), model, settings) as process:
        patience = Timer(_START_S, process.kill)
        try:
            patience.start()
            url = process.stdout.readline().decode().strip() if process.stdout else ""
        finally:
            patience.cancel()
        if not url:
            raise ConfigError("The wire server did not start. Its error, if any, is above.")
        yield WireServer(url, process.pid)


@contextmanager
def child_process(module: str, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a module that ends when its input closes, which it does however this process ends."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C must reach only this process, which still needs the child's figures.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    try:
        yield process
    finally:
        process.kill()
        with suppress(OSError), process:  # which closes the pipes, and waits
            pass
