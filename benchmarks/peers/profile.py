"""Where one row's time goes: `python -m benchmarks.peers.profile '["weir", "purchase"]'`.

It samples the stack, since a tracing profiler overstates code that makes many small calls.
"""

import asyncio
import gc
import json
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from importlib import import_module
from types import FrameType

from . import measure

SECONDS, INTERVAL_S = 10, 0.0005
_PART = re.compile(r".*/(weir/\w+/\w+|site-packages/\w+|python3\.\d+/(?!site-)\w+|benchmarks)")


class Samples:
    def __init__(self) -> None:
        self.parts: Counter[str] = Counter()
        self.functions: Counter[str] = Counter()
        self._began = 0.0

    def take(self, number: int, frame: FrameType) -> None:
        while not (found := _PART.match(frame.f_code.co_filename)):  # generated code
            frame = frame.f_back
        part = re.sub(r"^(site-packages|python3\.\d+)/", "", found[1])
        self.parts[part] += 1
        self.functions[f"{part} {frame.f_code.co_qualname}"] += 1

    def time_collection(self, phase: str, info: object) -> None:
        """A collection cannot be interrupted, so it is timed instead."""
        if phase == "start":
            self._began = time.perf_counter()
        else:
            self.parts["garbage collection"] += (time.perf_counter() - self._began) / INTERVAL_S


async def profile(work: Callable[[], Awaitable[object]]) -> None:
    """Repeat it for some seconds, after once to warm up, and print where the time went."""
    await work()
    samples, cpu, own_cpu = Samples(), time.process_time(), time.thread_time()
    gc.callbacks.append(samples.time_collection)
    signal.signal(signal.SIGALRM, samples.take)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL_S, INTERVAL_S)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        await work()
    signal.setitimer(signal.ITIMER_REAL, 0)
    share = (time.thread_time() - own_cpu) / (time.process_time() - cpu)
    print(f"The event loop's thread, which is sampled, took {share:.0%} of the CPU time.\n")
    for counts in (samples.parts, samples.functions):
        for name, count in counts.most_common(16):
            print(f"{count / samples.parts.total():6.1%}  {name}")
        print()


async def main(side: str, work: str, *options: object) -> None:
    module = import_module(f".side_{side}", __package__)
    async with aclosing(getattr(measure, work)(module, *options)) as rounds:
        await profile(rounds.__anext__)


if __name__ == "__main__":
    asyncio.run(main(*json.loads(sys.argv[1])))
