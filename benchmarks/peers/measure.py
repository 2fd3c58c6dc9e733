"""One measurement of one side, in a process of its own. It prints its figures as JSON."""

import asyncio
import gc
import json
import resource
import sys
import time
from importlib import import_module
from types import ModuleType

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from .work import Clock, Job

ASKS, CROWD, CALLS = 1_000, 1_000, 11


class Discard(SpanExporter):
    spans = 0

    def export(self, spans: object) -> SpanExportResult:
        self.spans += 1
        return SpanExportResult.SUCCESS


async def cpu_of(job: Job, repeats: int) -> float:
    await job()
    began = time.process_time()
    for _ in range(repeats):
        await job()
    return (time.process_time() - began) / repeats


async def ask(side: ModuleType, *stateful: bool) -> dict[str, float]:
    async with side.asks(ASKS, *stateful) as job:
        return {"cpu_s": await cpu_of(job, 5) / ASKS}


async def purchase(side: ModuleType, traced: bool = False) -> dict[str, float]:
    clock, exporter = Clock(0), Discard()
    if traced:
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    async with side.purchase(clock) as job:
        cpu = await cpu_of(job, 100)
    assert (clock.calls, bool(exporter.spans)) == (101 * CALLS, traced)
    return {"cpu_s": cpu}


async def loop(side: ModuleType, turns: int) -> dict[str, float]:
    clock, repeats = Clock(0), 200 // turns
    async with side.loop(clock, turns) as job:
        cpu = await cpu_of(job, repeats)
    assert clock.calls == (repeats + 1) * turns
    return {"cpu_s": cpu}


async def crowd(side: ModuleType) -> dict[str, float]:
    clock = Clock(0)
    async with side.purchase(clock) as job:
        await job()
        gc.collect()
        clock.latency, before = 0.5, peak_kib()
        began, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(job() for _ in range(CROWD)))
        wall, cpu = time.perf_counter() - began, time.process_time() - cpu
    assert clock.calls == (CROWD + 1) * CALLS
    return {"wall_s": wall, "cpu_s": cpu, "kib": (peak_kib() - before) / CROWD}


def peak_kib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1024 if sys.platform == "darwin" else 1
    )


if __name__ == "__main__":
    name, work, *options = json.loads(sys.argv[1])
    module = import_module(f".side_{name}", __package__)
    print(json.dumps(asyncio.run(globals()[work](module, *options))))
