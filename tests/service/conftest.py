import json
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest

from tests.journal.support import KEY
from tests.service import desk
from weir.bus import Bus
from weir.journal import Journal
from weir.service import Service

ROOT = str(Path(__file__).parents[2])
DESK = ("--app", "tests.service.desk:app")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def desk_service(limits=None, **options):
    return Service(
        Bus(desk.app, limits=limits).with_journal(Journal("weir.db", key=KEY)), **options
    )


@asynccontextmanager
async def serving(service=None, **options):
    async with service or desk_service() as service, client_of(service.asgi(**options)) as client:
        yield client


def client_of(app, peer="127.0.0.1"):
    transport = httpx.ASGITransport(app, client=(peer, 1))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost")


def post(client, do, path="/sessions", wait=20, headers=None, **body):
    request = {"do": do} if isinstance(do, str) else do
    return client.post(
        path, json={"request": request, **body}, params={"wait": wait}, headers=headers
    )


def events_in(text):
    """Each as its id, its name and its data."""
    frames = (frame.split("\n") for frame in text.split("\n\n") if frame.startswith("id: "))
    return [(int(id[4:]), name[7:], json.loads(data[6:])) for id, name, data in frames]


def payments():
    return Path("payments").read_text().split() if Path("payments").exists() else []
