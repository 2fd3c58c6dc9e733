"""A replay's spans, held against those of the run itself."""

import shutil
from itertools import pairwise

import pytest

from tests.files import FORM
from tests.journal.released.sessions.catalog import APPS, build
from tests.journal.released.sessions.world import KEY, World
from tests.journal.test_released_sessions import FOLDER
from weir.actors import Models, Price, Text, llm
from weir.actors.testing import ScriptedModel
from weir.bus import Boundary, Bus
from weir.bus._internal import store_of, stored_turns
from weir.journal import Journal
from weir.shopsite import shop_bus, simulated_model
from weir.shopsite._apps import PATTERNS
from weir.telemetry import cost_by_role
from weir.telemetry._memory import SpansInMemory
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
