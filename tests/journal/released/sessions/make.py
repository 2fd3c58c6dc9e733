"""Stores the catalog's sessions with a release's own code. Run it once for each release:

    git archive --prefix=weir/ COMMIT | tar -x -C FOLDER
    PYTHONPATH=FOLDER .venv/bin/python -m tests.journal.released.sessions.make VERSION FOLDER

It writes VERSION.db (SQLite), VERSION.sql (a dump of PostgreSQL) and VERSION.json, which has the
idempotency keys that the interrupted calls had already sent out. The sessions of `claims` go
into claims-VERSION.db and claims-VERSION.sql. It never overwrites a file.
"""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import tomllib
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import anyio

import weir.bus
from tests import servers
from weir.actors import AgentStopped
from weir.bus.errors import Waiting
from weir.journal import Journal

from . import claims
from .catalog import APPS, FIRST_RELEASE_ONLY, build, requests
from .dumps import dump
from .world import KEY, PINS, World


def ids(ending):
    return [id for id in APPS if id.endswith(f"-{ending}") and id not in FIRST_RELEASE_ONLY]


async def run_until_stopped(id, journal, buses):
    app, bus = build(id, world := World(stops=True), journal)
    await buses.enter_async_context(bus)
    [request] = requests(id)
    turn = bus.session(id, pins=PINS).start(app, request)
    with anyio.move_on_after(30):
        await world.stopped.wait()
    assert world.stopped.is_set(), f"{id} did not reach its stop: {turn.error or turn.reply}"
    # Parallel branches and the journal's last batch need a moment. The tests show if it was short.
    await anyio.sleep(0.5)
    return bus, world.keys


async def store_and_die(where, keys_file):
    async with Journal(where, key=KEY) as journal, AsyncExitStack() as buses:
        keys = {id: (await run_until_stopped(id, journal, buses))[1] for id in ids("killed")}
        await anyio.Path(keys_file).write_text(json.dumps(keys))
        os.kill(os.getpid(), signal.SIGKILL)


async def store_the_rest(where):
    keys = {}
    async with Journal(where, key=KEY) as journal, AsyncExitStack() as buses:
        for id in ids("closed"):
            bus, keys[id] = await run_until_stopped(id, journal, buses)
            await bus.close(timeout=0)
        for id in ids("parked") + ids("finished") + ids("failed"):
            app, bus = build(id, World(), journal)
            async with bus, bus.session(id, pins=PINS) as session:
                for request in requests(id):
                    with suppress(Waiting, AgentStopped):
                        await session.ask(app, request)
                assert bool(session.questions) == (id in ids("parked")), id
    return keys


def store(where, scratch):
    keys_file = scratch / "keys.json"
    arguments = (store_and_die, where, keys_file)
    victim = multiprocessing.get_context("spawn").Process(target=anyio.run, args=arguments)
    victim.start()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL, "it ended before every session had stopped"
    keys = json.loads(keys_file.read_text()) | anyio.run(store_the_rest, where)
    return {id: sent for id, sent in keys.items() if sent}


def require_the_release(version, folder):
    code = Path(weir.bus.__file__).resolve()
    if not code.is_relative_to(folder.resolve()):
        sys.exit(f"weir.bus comes from {code}, and not from the release. Set PYTHONPATH={folder}.")
    found = tomllib.loads((folder / "weir/pyproject.toml").read_text())["project"]["version"]
    if found != version:
        sys.exit(f"{folder} holds version {found}, and not {version}.")


def both_journals(name, store_in, scratch, server):
    """The files for SQLite and for PostgreSQL, and what `store_in` returned."""
    file, url = scratch / f"{name}.db", servers.new_database(server)
    result = store_in(str(file))
    assert not (scratch / f"{name}.db-wal").exists(), "some rows are not yet in the main file"
    assert store_in(url) == result
    return {file.name: file.read_bytes(), f"{name}.sql": dump(url).encode()}, result


def main(version, folder):
    here = Path(__file__).parent
    if (here / f"{version}.db").exists():
        sys.exit(f"{version}.db exists, and a released journal is never written again.")
    require_the_release(version, Path(folder))
    with tempfile.TemporaryDirectory() as name, servers.postgres() as server:
        scratch = Path(name)
        files, keys = both_journals(version, partial(store, scratch=scratch), scratch, server)
        files[f"{version}.json"] = f"{json.dumps(keys, indent=2)}\n".encode()
        store_claims = partial(anyio.run, claims.store)
        files |= both_journals(f"claims-{version}", store_claims, scratch, server)[0]
    for name, content in files.items():
        with (here / name).open("xb") as output:
            output.write(content)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
