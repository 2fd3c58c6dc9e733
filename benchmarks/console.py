"""How the time of the console's requests grows with the number of sessions in its journal."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import httpx

from weir.actors import Models, Text
from weir.bus import Actor, Approval, Boundary, Bus, Context
from weir.bus.errors import Waiting
from weir.journal import Journal
from weir.service import Service
from weir.shopsite import shop_bus, simulated_model

SIZES, ROUNDS, AT_ONCE = (100, 10_000), 15, 100
REQUESTS = {
    "The first page": "sessions",
    "A page of those that wait": "sessions?status=waiting",
    "A search that finds one": "sessions?q=number+42.",
    "The inbox": "inbox",
    "A purchase, rebuilt by replay": "sessions/purchase{round}/trace",
}


async def echo(request: Text, ctx: Context) -> Text:
    return request


async def fill(journal: Path, count: int) -> None:
    """One in twenty waits for an approval."""
    rule = Approval(lambda request, ctx: request.text.endswith("00."))
    actor = Actor("shop", Boundary(Text, Text, approval=rule), echo)

    async def one(number: int) -> None:
        with suppress(Waiting):
            await bus.ask(actor, Text(f"Order number {number * (100 if number % 20 == 0 else 1)}."))

    async with Bus(actor).with_journal(Journal(journal)) as bus:
        for start in range(0, count, AT_ONCE):
            await asyncio.gather(*map(one, range(start, start + AT_ONCE)))


async def seconds_of_each(journal: Path) -> list[float]:
    bus = shop_bus().provide(Models(simulated_model())).with_journal(Journal(journal))
    service = Service(bus)
    transport = httpx.ASGITransport(service.asgi(console=True))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost/console/api")

    async def timed(path: str) -> float:
        began = time.perf_counter()
        (await client.get(path)).raise_for_status()
        return time.perf_counter() - began

    async with service, client:
        for round in range(ROUNDS):
            async with bus.session(f"purchase{round}") as session:
                await session.ask(bus.actors[0], Text("Buy headphones under $50"))
        return [
            median([await timed(path.format(round=round)) for round in range(ROUNDS)])
            for path in REQUESTS.values()
        ]


async def main(folder: Path) -> None:
    times = []
    for size in SIZES:
        await fill(folder / f"{size}.db", size)
        times.append(await seconds_of_each(folder / f"{size}.db"))
    print(f"SQLite, the median of {ROUNDS} requests.\n")
    print(f"| request | {' | '.join(f'{size:,} sessions' for size in SIZES)} | ratio |")
    print("|---|---|---|---|")
    for name, few, many in zip(REQUESTS, *times, strict=True):
        print(f"| {name} | {few * 1e3:.1f} ms | {many * 1e3:.1f} ms | {many / few:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
