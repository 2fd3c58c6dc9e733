"""The test servers, over each transport and in each era of the protocol."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from mcp import Client

from weir.actors.toolkit import McpServer
from weir.actors.toolkit._mcp import connection

HERE = Path(__file__).parent
FEATURES = [sys.executable, str(HERE / "mcp_features.py")]


def reached_by(*ways):
    """Each way is a transport and an era, for the fixture `features`."""
    return pytest.mark.parametrize("way", ways)


every_way = reached_by("stdio current", "stdio earlier", "http current", "http earlier")
both_eras = reached_by("stdio current", "stdio earlier")


@contextmanager
def features_server(way, monkeypatch):
    """Yields what makes an `McpServer` for it. The SDK's server speaks the client's version."""
    if "earlier" in way:
        monkeypatch.setattr(connection, "Client", partial(Client, mode="legacy"))
    if "stdio" in way:
        yield partial(McpServer, "air", command=FEATURES)
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number, port = listener.fileno(), listener.getsockname()[1]
        with subprocess.Popen([*FEATURES, str(number)], pass_fds=[number]) as process:
            try:
                yield lambda path="/mcp", **options: McpServer(
                    "air", url=f"http://127.0.0.1:{port}{path}", **options
                )
            finally:
                process.kill()


def spec(name, schema=None, **fields):
    return {"name": name, "inputSchema": schema or {"type": "object"}, **fields}


def bare(name, *tools, **options):
    listed = json.dumps([spec(each) if isinstance(each, str) else each for each in tools])
    return McpServer(
        name, command=[sys.executable, str(HERE / "mcp_bare.py"), name, listed], **options
    )
