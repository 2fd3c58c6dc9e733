"""Crashes, cancellations, timeouts, cycles and full mailboxes, all at once, from a seed."""

import asyncio
import gc
import json
import random
from collections import Counter
from contextlib import asynccontextmanager

import anyio
import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from tests.support import Note, Tally, echo, settle
from weir.actors import Models, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, BusLimits, Message, Restart, Stateful, Topic, WeirError


class Job(Message):
    id: int
    fuel: int


class Storm:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sent, self.outcomes, self.handled, self.finished = {}, {}, Counter(), set()
        self.spans, self.provider = Counter(), TracerProvider(shutdown_on_exit=False)
        counter = SpanProcessor()
        counter.on_start = lambda span, **_: self.spans.update([span.context.span_id])
        counter.on_end = lambda span: self.spans.subtract([span.context.span_id])
        self.provider.add_span_processor(counter)
        self.inside, self.hooks = Counter(), Counter()
        self.actors = [self.actor(f"a{n}") for n in range(5)]

    def actor(self, name):
        pick, storm = self.random.choice, self

        class State:
            async def start(self, ctx):
                storm.hooks["start"] += 1

            async def stop(self):
                storm.hooks["stop"] += 1

            async def __call__(self, job, ctx):
                return await storm.handle(job, ctx)

        restart = pick([None, Restart(max_restarts=2, backoff=0.5), Restart(max_restarts=99)])
        options = {"shared": pick([True, False]), "mailbox": pick([0, 1, 3])}
        handler, options = pick(
            [
                (self.handle, {}),
                (self.handle, {"workers": 2, **options}),
                (Stateful(State, restart), {"workers": 1, **options}),
            ]
        )
        options |= {"when_full": pick(["wait", "fail"]), "calls": lambda: self.actors}
        return Actor(name, Boundary(Job, Job), handler, **options)

    def job(self, verb, fuel):
        self.sent[id := len(self.sent)] = verb
        return self.random.choice(self.actors), Job(id, fuel)

    async def ask(self, asker, fuel):
        actor, job = self.job("ask", fuel)
        try:
            reply = await asker.ask(actor, job, timeout=self.random.choice([None, None, 1, 3]))
            assert (reply, job.id in self.finished) == (job, True)
            outcome = "answered"
        except WeirError as error:
            outcome = type(error).__name__
        except asyncio.CancelledError:
            self.outcomes.setdefault(job.id, []).append("cancelled")
            raise
        self.outcomes.setdefault(job.id, []).append(outcome)

    async def handle(self, job, ctx):
        actor = self.actors[int(ctx.actor[1:])]
        place = (actor, actor.shared or ctx.session_id)
        self.handled[job.id] += 1
        self.inside[place] += 1
        self.hooks["too many at once"] += self.inside[place] > (actor.workers or 99)
        try:
            for _ in range(self.random.randint(0, 2)):
                await self.act(job.fuel, ctx)
            self.finished.add(job.id)
            return job
        finally:
            self.inside[place] -= 1

    async def act(self, fuel, ctx):
        match self.random.choice(
            ["crash", "sleep", "sleep"] + ["ask", "both", "race", "tell"] * (fuel > 0) * 2
        ):
            case "crash":
                raise RuntimeError
            case "sleep":
                await anyio.sleep(self.random.choice([0, 1, 2]))
            case "ask":
                await self.ask(ctx, fuel - 1)
            case "both":
                async with anyio.create_task_group() as tasks:
                    for key in "ab":
                        tasks.start_soon(self.ask, ctx.branch(key), fuel - 1)
            case "race":
                asks = [self.job("race", fuel - 1) for _ in range(3)]
                async with ctx.as_completed(asks, concurrency=2) as answers:
                    await anext(answers)
            case "tell":
                await ctx.tell(*self.job("tell", fuel - 1))

    async def run(self, clock):
        before = asyncio.all_tasks()
        limits = BusLimits(timeout=1000, max_queued_turns=2, max_dead_letters=10_000)
        async with Bus(*self.actors, limits=limits).observe(self.provider) as bus:
            sessions, tasks = [bus.session() for _ in range(4)], []
            for _ in range(25):
                tasks.append(asyncio.create_task(self.ask(self.random.choice(sessions), 3)))
                if (roll := self.random.random()) < 0.15:
                    self.random.choice(tasks).cancel()
                elif roll < 0.18:
                    tasks.append(asyncio.create_task(self.random.choice(sessions).close(timeout=1)))
                await clock.advance(self.random.choice([0, 0, 0.5]))
            for _ in range(100):
                await clock.advance(5)
                if asyncio.all_tasks() == before:
                    break
            # Long before the deadline of 1000 s, so no deadlock went unnoticed.
            assert asyncio.all_tasks() == before
        assert asyncio.all_tasks() == before
        assert all(task.cancelled() or not task.exception() for task in tasks)
        return bus


@pytest.mark.slow
async def test_every_ask_ends_exactly_once_and_no_task_is_left(clock, caplog):
    caplog.set_level("CRITICAL", "weir.bus")
    seen = Counter()
    for seed in range(100):
        storm = Storm(seed)
        bus = await storm.run(clock)
        asks = [id for id, verb in storm.sent.items() if verb == "ask"]
        tells = {id for id, verb in storm.sent.items() if verb == "tell"}
        assert all(len(storm.outcomes[id]) == 1 for id in asks), seed
        assert set(storm.handled.values()) == {1}, seed
        lost = [json.loads(letter.payload)["id"] for letter in bus.dead_letters if letter.payload]
        assert len(lost) == len(set(lost) & (tells - storm.finished)), seed
        assert len(tells - storm.finished) == bus.dead_letter_count, seed
        assert set(storm.spans.values()) == {0}, seed
        assert storm.hooks["start"] == storm.hooks["stop"], seed
        assert not storm.hooks["too many at once"], seed
        seen.update(outcome for [outcome] in storm.outcomes.values())
    assert seen.keys() == {
        *("answered", "cancelled", "ActorFailed", "ActorDown", "CallCycle"),
        *("Cancelled", "Closed", "DeadlineExceeded", "Overloaded"),
    }


@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_after_10_000_sessions_tasks_and_live_objects_are_back_at_their_baseline(caplog):
    caplog.set_level("CRITICAL", "weir.bus")
    notes, news = Boundary(Note, Note), Topic("news", Note)
    tally = Actor("tally", notes, Stateful(Tally, Restart(backoff=0)), subscribes=[news])
    pool = Actor("pool", notes, echo, workers=4, shared=True)
    agent = llm("agent", Boundary(Text, Text), "", tools=[pool], conversation=True)
    model = ScriptedModel(then=lambda p: "ok" if p.results else Call("pool"), record=False)

    @asynccontextmanager
    async def deps(session_id):
        yield bytearray(1_000)

    async def visit(number):
        session = bus.session()
        session.artifacts.put("bulk" * 100)
        await session.publish(news, Note("hello"))
        await session.ask(pool, Note())
        if number % 50 == 0:
            await session.ask(agent, Text("hi"))
        turn = session.start(tally, Note(["fine", "crash", "hang"][number % 3]))
        await anext(turn.events)
        await session.close(timeout=0)

    async def live_after(sessions):
        for _ in range(sessions // 250):
            await asyncio.gather(*map(visit, range(250)))
        await settle()
        gc.collect()
        return len(gc.get_objects()), len(asyncio.all_tasks())

    async with Bus(tally, pool, agent, news, deps=deps).provide(Models(model)) as bus:
        objects, tasks = await live_after(500)
        objects_after, tasks_after = await live_after(10_000)
        assert (tasks_after, bus.open_sessions) == (tasks, 0)
        assert objects_after - objects < 100
