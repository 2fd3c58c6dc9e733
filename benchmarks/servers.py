"""`weir serve` on PostgreSQL: two servers against one, and what waiting for a session costs.

Every process runs on this machine (Linux only). Name `pair` or `waiting` to run one.
"""

import asyncio
import json
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from statistics import median

import httpx
from msgspec import to_builtins

from tests import servers
from weir.actors.events import Token
from weir.bus import Actor, Boundary, Context, Message
from weir.bus.events import Event

from .fleet import Deployment, cpu_s, deployed, resident_mib

ROUNDS = 3
OPEN_SESSIONS, IDLE_S, TICKS = 200, 15, 40


@contextmanager
def balancer(urls: Sequence[str]) -> Iterator[str]:
    """Each connection goes to the next server, so a stream is often read where it is not run."""
    ports = cycle(httpx.URL(url).port for url in urls)

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(2**16):
                sink.write(data)
                await sink.drain()
        sink.close()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", next(ports))
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    async def serve(listener: socket.socket) -> None:
        async with await asyncio.start_server(relay, sock=listener):
            await asyncio.to_thread(stopped.wait)

    listener, stopped = socket.create_server(("127.0.0.1", 0)), threading.Event()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    (thread := threading.Thread(target=asyncio.run, args=[serve(listener)])).start()
    try:
        yield url
    finally:
        stopped.set()
        thread.join()


def pair(postgres: str) -> None:
    """A caller who finds a server full is refused, so the load keeps just within their room."""
    cases = (("The number at once: 10 a server", 10, 0.2), ("The cores: 50 at once", 0, 0))
    for limit, each, latency in cases:
        print(f"{limit}, {latency} s a call, {ROUNDS} rounds")
        with ExitStack() as stack:
            sides: dict[int, tuple[Deployment, str]] = {}
            for count in (1, 2):
                side = stack.enter_context(deployed(postgres))
                serve = ["serve", "--port", 0, "--shop", "shop.db", "--latency", latency]
                urls = [side.start("server", *serve).url for _ in range(count)]
                sides[count] = side, stack.enter_context(balancer(urls))
                side.buy(sides[count][1], 10, 10)  # to warm up
            rounds: dict[int, list[dict[str, float]]] = {1: [], 2: []}
            for _ in range(ROUNDS):
                for count, (side, url) in sides.items():
                    at_once = each * count or 50
                    rounds[count].append(side.buy(url, at_once, 3 * at_once))
            for count, (side, _) in sides.items():
                print(f"  With {count}: {side.describe(rounds[count])} {side.footprint()}")
            ratios = (b["a second"] / a["a second"] for a, b in zip(*rounds.values(), strict=True))
            print(f"  Two servers against one: {median(ratios):.2f}")


class Ticks(Message):
    count: int
    pause: float
    tokens: int = 0


class Tick(Event):
    at: float


async def tick(request: Ticks, ctx: Context) -> Ticks:
    for _ in range(request.count):
        await asyncio.sleep(request.pause)
        for event in [Token("word ", True)] * request.tokens or [Tick(time.time())]:
            ctx.emit(event)
    return request


clock = Actor("clock", Boundary(Ticks, Ticks), tick)


def waiting(postgres: str) -> None:
    with deployed(postgres) as both:
        serve = ["serve", "--port", 0, "--app", "benchmarks.servers:clock"]
        owner, other = (both.start("server", *serve).url for _ in range(2))
        for name, url in (("its own server", owner), ("another server", other)):
            print(f"From an event to its reader on {name}: {asyncio.run(_delays(owner, url))}")
        print(asyncio.run(_beside_a_fast_stream(owner, both.parts["server"][0])))
        asyncio.run(_idle(both, owner, other))
    with deployed(postgres) as one:
        server = one.start("server", "serve", "--port", 0, "--shop", "shop.db", "--latency", 1)
        one.buy(server.url, 5, 5)
        before = resident_mib(server.pid)
        one.buy(server.url, OPEN_SESSIONS, OPEN_SESSIONS)
        each = (resident_mib(server.pid, peak=True) - before) * 1024 / OPEN_SESSIONS
        print(f"A server takes {before:.0f} MiB, and {each:.0f} KiB for a purchase and its stream.")


async def _start(client: httpx.AsyncClient, url: str, ticks: Ticks) -> str:
    body = {"request": to_builtins(ticks)}
    return (await client.post(f"{url}/sessions", json=body)).json()["session"]


async def _delays(owner: str, reader: str) -> str:
    async with httpx.AsyncClient(trust_env=False) as client:
        id = await _start(client, owner, Ticks(TICKS, 0.173))  # in step with none of its timers
        async with client.stream("GET", f"{reader}/sessions/{id}/events") as stream:
            delays = [
                time.time() - json.loads(line.removeprefix("data:"))["at"]
                async for line in stream.aiter_lines()
                if '"event":"Tick"' in line
            ]
    assert len(delays) == TICKS
    return f"{median(delays) * 1000:.0f} ms, and {max(delays) * 1000:.0f} ms at most"


async def _beside_a_fast_stream(url: str, pid: int) -> str:
    fast, before = Ticks(700, 0.01, tokens=100), cpu_s(pid)
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        events = client.get(f"{url}/sessions/{await _start(client, url, fast)}/events")
        read, delays = await asyncio.gather(events, _delays(url, url))
    tokens = fast.count * fast.tokens
    assert read.text.count("word ") == tokens
    each = (cpu_s(pid) - before) / tokens * 1e6
    return f"Beside up to 10,000 tokens a second, at {each:.0f} µs of CPU each: {delays}"


async def _idle(both: Deployment, owner: str, other: str) -> None:
    """Sessions that say nothing run on one server, and their streams are open on the other."""
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(trust_env=False, limits=limits) as client:
        streams = []
        for _ in range(OPEN_SESSIONS):
            id = await _start(client, owner, Ticks(1, 3_600))
            request = client.build_request("GET", f"{other}/sessions/{id}/events")
            streams.append(await client.send(request, stream=True))
        await asyncio.sleep(2)
        pids = [*both.parts["server"], *both.parts["PostgreSQL"]]
        before = list(map(cpu_s, pids))
        await asyncio.sleep(IDLE_S)
        runs, reads, database = ((cpu_s(p) - s) / IDLE_S for p, s in zip(pids, before, strict=True))
        print(
            f"With {len(streams)} quiet sessions, the server that runs them takes {runs:.1%} of a "
            f"core, the one that streams them {reads:.1%}, and PostgreSQL {database:.1%}."
        )


if __name__ == "__main__":
    print("The model is simulated.")
    measures = {measure.__name__: measure for measure in (pair, waiting)}
    with servers.postgres() as database:
        for name in sys.argv[1:] or measures:
            measures[name](database)
