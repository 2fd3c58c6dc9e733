"""What the SQLite journal adds to the purchase's CPU time, and how its size grows with steps."""

import asyncio
import gc
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from weir.actors import AgentLimits, Models, Text, llm
from weir.bus import Boundary, Bus
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus
from weir.shopsite._browser import BROWSER_TOOLS, open_shop

from .peers.side_strands import Instant, browsing
from .peers.side_weir import with_typed_replies
from .peers.work import TASK, Clock, check

AT_ONCE, ROUNDS = 100, 25


async def cpu_of_a_purchase(latency: float, journal: Path | None) -> float:
    """Of the whole process, so the journal's thread is counted."""
    bus = shop_bus("planner").provide(Models(Instant(Clock(latency), with_typed_replies)))

    async def shopper() -> None:
        async with bus.session() as session:
            assert (await session.ask(bus.actors[0], Text(TASK))).status == "done"
            check(session.dep(Shop))

    gc.collect()
    began = time.process_time()
    async with bus.with_journal(Journal(journal)) if journal else bus:
        await asyncio.gather(*(shopper() for _ in range(AT_ONCE)))
    return (time.process_time() - began) / AT_ONCE


async def bytes_of_a_loop(turns: int, journal: Path) -> int:
    limits = AgentLimits(max_turns=turns, max_tokens=10**9)
    agent = llm("loop", Boundary(Text, Text), "", tools=BROWSER_TOOLS, limits=limits)
    bus = Bus(agent, deps=open_shop).provide(Models(Instant(Clock(0), browsing(turns))))
    async with bus.with_journal(Journal(journal)):
        await bus.ask(agent, Text("Browse."))
    return await asyncio.to_thread(os.path.getsize, journal)


async def main(folder: Path) -> None:
    print(f"The model is simulated. {AT_ONCE} sessions at once, the median of {ROUNDS} rounds.")
    await cpu_of_a_purchase(0, folder / "warm-up.db")
    for latency in (0, 0.2):
        rounds = [
            [await cpu_of_a_purchase(latency, kept) for kept in (None, folder / f"{latency}.db")]
            for _ in range(ROUNDS)
        ]
        plain, kept = (median(times) * 1000 for times in zip(*rounds, strict=True))
        ratio = median(kept / plain for plain, kept in rounds)
        print(
            f"{latency} s a call: {plain:.1f} ms CPU, journalled {kept:.1f} ms, ratio {ratio:.2f}"
        )
    for turns in (20, 200, 1_000):
        size = await bytes_of_a_loop(turns, folder / f"loop-{turns}.db")
        print(f"A loop of {turns:,} turns: {size:,} bytes, {size // turns:,} a turn")


with tempfile.TemporaryDirectory(dir=".") as folder:  # on a disk, which /tmp may not be
    asyncio.run(main(Path(folder)))
