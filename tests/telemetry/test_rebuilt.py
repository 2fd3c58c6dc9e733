"""A replay's spans, held against those of the run itself."""

import shutil
from itertools import pairwise

import anyio
import pytest

from tests.files import FORM
from tests.journal.released.sessions.catalog import APPS, build
from tests.journal.released.sessions.world import KEY, World
from tests.journal.test_released_sessions import FOLDER
from weir.actors import Models, Price, Text, llm
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Bus
from weir.bus._internal import store_of, stored_turns
from weir.bus.errors import Cancelled, DeadlineExceeded, Waiting
from weir.journal import Journal
from weir.shopsite import shop_bus, simulated_model
from weir.shopsite._apps import PATTERNS
from weir.telemetry import cost_by_role
from weir.telemetry._memory import SpansInMemory
from weir.telemetry._page import turns_of
from weir.telemetry._rebuilt import rebuild
from weir.telemetry._span import all_spans


async def rebuilt(bus, id="s"):
    return await rebuild(bus, id, await stored_turns(store_of(bus), id))


async def live_and_rebuilt(bus, *texts, **options):
    (memory := SpansInMemory()).watch("s")
    bus.observe(memory.own_provider(), record="prompts").with_journal(Journal(":memory:"))
    async with bus:
        async with bus.session("s") as session:
            for text in texts:
                await session.ask(bus.actors[0], Text(text), **options)
        live = memory.roots("s")
        roots, notice = await rebuilt(bus)
    assert notice is None
    assert len(list(all_spans(memory.roots("s")))) == len(list(all_spans(live)))
    return live, roots


def content(roots):
    kept = ("gen_ai.", "weir.payload", "weir.dollars", "weir.attachments")
    return {
        (span.text("weir.path"), span.name): {
            key: value for key, value in span.attributes.items() if key.startswith(kept)
        }
        for span in all_spans(roots)
    }


@pytest.mark.parametrize("pattern", PATTERNS)
async def test_every_prompt_payload_and_cost_is_the_same_and_times_are_in_order(pattern):
    models = Models(simulated_model(), prices={"simulated-shopper": Price(3, 15)})
    bus = shop_bus(pattern).provide(models)
    live, roots = await live_and_rebuilt(bus, "Buy a mug and a lamp", "Buy headphones under $50")
    assert content(roots) == content(live)
    assert cost_by_role(roots) == cost_by_role(live)
    assert roots[0].end <= roots[1].start + 200_000  # the journal keeps tenths of a millisecond
    for span in all_spans(roots):
        assert all(span.start <= child.start <= child.end <= span.end for child in span.children)
        calls = [child for child in span.children if child.kind == "model"]
        assert all(first.start <= second.start for first, second in pairwise(calls))


async def test_a_failover_and_a_file_that_the_model_could_not_see_are_rebuilt_as_sent():
    class Blind(ScriptedModel):
        def takes_file(self, media_type, in_result):
            return False

    def refuse(prompt):
        raise ConnectionError("down")

    chain = [ScriptedModel(then=refuse, model_id="first"), Blind(then="Hm.", model_id="second")]
    agent = llm("agent", Boundary(Text, Text, attachments=True), "", conversation=True)
    bus = Bus(agent).provide(Models(chain))
    live, roots = await live_and_rebuilt(bus, "Read it", "Again", attachments=[FORM])
    assert content(roots) == content(live)
    assert (
        "You cannot see it"
        in content(roots)["1/agent/model", "chat second"]["gen_ai.input.messages"]
    )


def stalling(nested=False, timeout=None):
    """An actor whose first step never ends, and an event that is set once that step has begun."""
    began = anyio.Event()

    async def stall(ctx):
        began.set()
        await anyio.sleep_forever()

    async def work(task, ctx):
        await ctx.step("stall", stall, effect="read_only")

    async def delegate(task, ctx):
        return await ctx.ask(worker, task, timeout=timeout)

    worker = Actor("worker", Boundary(Text, Text), work)
    return Actor("lead", worker.boundary, delegate, calls=[worker]) if nested else worker, began


def labels(roots):
    [turn] = turns_of(roots)
    requests = [span["trouble"][0] for span in turn["spans"] if span["kind"] == "request"]
    return turn["status"], turn["failure"], requests, roots[0].error, roots[0].text("error.type")


@pytest.mark.parametrize(("nested", "timeout"), [(False, None), (True, None), (True, 0.2)])
async def test_a_turn_that_was_cut_short_is_labelled_as_it_was_live(nested, timeout):
    actor, began = stalling(nested, timeout)
    (memory := SpansInMemory()).watch("s")
    async with Bus(actor).observe(memory.own_provider()).with_journal(Journal(":memory:")) as bus:
        async with bus.session("s") as session:
            turn = session.start(actor, Text("Go"))
            if timeout is None:
                await began.wait()
                turn.cancel()
            with pytest.raises(DeadlineExceeded if timeout else Cancelled):
                await turn.result()
        roots, _ = await rebuilt(bus)
    assert labels(roots) == labels(memory.roots("s"))
    assert "refused" not in labels(roots)[2]


async def test_a_turn_that_was_cancelled_while_it_waited_for_a_person_has_failed():
    async def ask(task, ctx):
        return Text(await ctx.question("Which?", str))

    actor = Actor("asker", Boundary(Text, Text), ask)
    async with Bus(actor).with_journal(Journal(":memory:")) as bus:
        async with bus.session("s") as session:
            with pytest.raises(Waiting):
                await session.ask(actor, Text("Go"))
            session.turns[0].cancel()
            with pytest.raises(Cancelled):
                await session.turns[0].result()
        roots, _ = await rebuilt(bus)
    assert labels(roots) == ("failed", "failed", ["failed"], "the turn was cancelled.", "Cancelled")
    assert [span.name for span in all_spans(roots)] == ["ask asker", "step question"]


@pytest.mark.parametrize("id", APPS)
async def test_a_session_of_the_first_release_is_drawn_and_forked_with_no_effect(id, tmp_path):
    where = shutil.copy(FOLDER / "0.1.0.db", tmp_path)
    _, bus = build(id, world := World(), Journal(where, key=KEY))
    async with bus:
        roots, notice = await rebuilt(bus, id)
        assert "only a part" not in (notice or "")
        assert all(span.attributes["weir.untimed"] for span in all_spans(roots))
        assert (roots[0].kind, world.ran, world.asked) == ("request", [], [])
        fork = await bus.fork(id)
        assert fork.turns[-1].number == len(roots)
        await fork.close(timeout=0)
