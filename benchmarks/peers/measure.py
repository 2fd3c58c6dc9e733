"""One side, in a process of its own. For each line of input it runs a round, and prints JSON."""

import asyncio
import gc
import json
import math
import resource
import sys
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from importlib import import_module
from types import ModuleType

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from .work import REPLY_CHUNKS, Clock, Job

Rounds = AsyncIterator[dict[str, float]]

ASKS, CROWD, CALLS = 1_000, 1_000, 11
CHUNK_CHARS = 4


class Discard(SpanExporter):
    spans = 0

    def export(self, spans: object) -> SpanExportResult:
        self.spans += 1
        return SpanExportResult.SUCCESS


async def cpu_of(job: Job, repeats: int) -> float:
    began = time.process_time()
    for _ in range(repeats):
        await job()
    return (time.process_time() - began) / repeats


async def ask(side: ModuleType, *how: str) -> Rounds:
    async with side.asks(ASKS, *how) as job:
        while True:
            yield {"cpu_s": await cpu_of(job, 1) / ASKS}


async def purchase(side: ModuleType, traced: bool = False) -> Rounds:
    clock, exporter = Clock(0), Discard()
    if traced:
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    async with side.purchase(clock) as job:
        while True:
            clock.calls = 0
            cpu = await cpu_of(job, 10)
            assert (clock.calls, bool(exporter.spans)) == (10 * CALLS, traced)
            yield {"cpu_s": cpu}


async def loop(side: ModuleType, turns: int) -> Rounds:
    clock, repeats = Clock(0), 200 // turns
    async with side.loop(clock, turns) as job:
        while True:
            clock.calls = 0
            cpu = await cpu_of(job, repeats)
            assert clock.calls == repeats * turns
            yield {"cpu_s": cpu}


async def crowd(side: ModuleType) -> Rounds:
    clock = Clock(0)
    async with side.purchase(clock) as job:
        await job()
        gc.collect()
        clock.latency, before = 0.5, peak_kib()
        yield {}
        while True:
            clock.calls, began, cpu = 0, time.perf_counter(), time.process_time()
            await asyncio.gather(*(job() for _ in range(CROWD)))
            wall, cpu = time.perf_counter() - began, time.process_time() - cpu
            assert clock.calls == CROWD * CALLS
            yield {"wall_s": wall, "cpu_s": cpu, "kib": (peak_kib() - before) / CROWD}
            gc.collect()


async def reply(side: ModuleType, provider: str, at_once: int, url: str) -> Rounds:
    async def read() -> None:
        text = "".join([piece async for piece in pieces()])
        assert math.ceil(len(text) / CHUNK_CHARS) == REPLY_CHUNKS

    async def job() -> None:
        await asyncio.gather(*(read() for _ in range(at_once)))

    async with side.reply(provider, url) as pieces:
        while True:
            yield {"cpu_s": await cpu_of(job, max(10 // at_once, 1)) / at_once}


def peak_kib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1024 if sys.platform == "darwin" else 1
    )


async def serve(name: str, work: str, *options: object) -> None:
    side = import_module(f".side_{name}", __package__)
    async with aclosing(globals()[work](side, *options)) as rounds:
        while sys.stdin.readline():
            print(json.dumps(await anext(rounds)), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(*json.loads(sys.argv[1])))
