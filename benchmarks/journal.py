"""What the SQLite journal adds to the purchase's CPU time, here and in the last release.

Each has a process of its own, which runs this file, and they take turns. Add the word `profile`
to see where a journalled purchase's time goes.
"""

import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.peers.side_strands import Instant, browsing
from benchmarks.peers.side_weir import with_typed_replies
from benchmarks.peers.work import TASK, Clock, check
from weir.actors import AgentLimits, Models, Text, llm
from weir.bus import Boundary, Bus
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus
from weir.shopsite._browser import BROWSER_TOOLS, open_shop

AT_ONCE, MODEL_CALLS = 100, 11
ROUNDS = {0.0: 15, 0.2: 9}
"""By the seconds that a model call takes."""


async def cpu_of_a_purchase(latency: float, journal: Path | None) -> float:
    """Of the whole process, so the journal's thread is counted."""
    clock = Clock(latency)
    bus = shop_bus("planner").provide(Models(Instant(clock, with_typed_replies)))

    async def shopper() -> None:
        async with bus.session() as session:
            assert (await session.ask(bus.actors[0], Text(TASK))).status == "done"
            check(session.dep(Shop))

    gc.collect()
    began = time.process_time()
    async with bus.with_journal(Journal(journal)) if journal else bus:
        await asyncio.gather(*(shopper() for _ in range(AT_ONCE)))
    assert clock.calls == MODEL_CALLS * AT_ONCE
    return (time.process_time() - began) / AT_ONCE


async def bytes_of_a_loop(turns: int, journal: Path) -> int:
    limits = AgentLimits(max_turns=turns, max_tokens=10**9)
    agent = llm("loop", Boundary(Text, Text), "", tools=BROWSER_TOOLS, limits=limits)
    bus = Bus(agent, deps=open_shop).provide(Models(Instant(Clock(0), browsing(turns))))
    async with bus.with_journal(Journal(journal)):
        await bus.ask(agent, Text("Browse."))
    return await asyncio.to_thread(os.path.getsize, journal)


def answer_rounds(journal: Path) -> None:
    """For each latency that it reads, print a purchase's milliseconds without and with it."""
    for line in sys.stdin:
        times = [asyncio.run(cpu_of_a_purchase(float(line), kept)) for kept in (None, journal)]
        print(*(seconds * 1000 for seconds in times), flush=True)


@contextmanager
def side(journal: Path, env: Mapping[str, str]) -> Iterator[Callable[[float], list[float]]]:
    command, pipe = [sys.executable, "-P", __file__, journal], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, text=True) as process:

        def play_round(latency: float) -> list[float]:
            print(latency, file=process.stdin, flush=True)
            plain, kept = map(float, process.stdout.readline().split())
            return [plain, kept, kept - plain]

        play_round(0)  # to warm up
        yield play_round


def show_profile(folder: Path) -> None:
    from benchmarks.peers.profile import profile  # which the release lacks

    asyncio.run(profile(lambda: cpu_of_a_purchase(0, folder / "journal.db")))


def main(folder: Path) -> None:
    from benchmarks import released  # which the release itself lacks

    print(f"The model is simulated. CPU time of a purchase, {AT_ONCE} at once, as medians.")
    with (
        side(folder / "old.db", released.environment()) as old,
        side(folder / "new.db", {**os.environ, "PYTHONPATH": str(released.ROOT)}) as new,
    ):
        for latency, count in ROUNDS.items():
            rounds = [(old(latency), new(latency)) for _ in range(count)]
            print(f"{latency:g} s a call, {count} rounds")
            sides = zip(*rounds, strict=True)
            for name, times in zip((released.VERSION, "this checkout"), sides, strict=True):
                plain, kept, added = map(median, zip(*times, strict=True))
                print(f"  {name}: {plain:.1f} ms, journalled {kept:.1f} ms, added {added:.2f} ms")
            before, now = (median(each[which][2] for each in rounds) for which in (0, 1))
            print(f"  The added time is {now / before:.2f} of the release's.")
    for turns in (20, 200, 1_000):
        size = asyncio.run(bytes_of_a_loop(turns, folder / f"loop-{turns}.db"))
        print(f"A loop of {turns:,} turns: {size:,} bytes, {size // turns:,} a turn")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["profile"]):
        answer_rounds(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory(dir=sys.prefix) as folder:  # a disk, which /tmp may not be
            (show_profile if sys.argv[1:] else main)(Path(folder))
