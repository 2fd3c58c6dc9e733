import json
from itertools import count

import pytest

from tests.support import TEXTS, ask, echo
from weir.actors import Text, tool
from weir.actors.patterns import Baton, Handoff, Peer, swarm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, CapExceeded, Message
from weir.bus.errors import ConfigError, UndeclaredCall


class Case(Message):
    invoice: int


def hand(to, note="Yours."):
    return Call("reply_handoff", {"to": to, "note": note})


def ring(*names, **options):
    following = (*names[1:], names[0])
    peers = [Peer(name, "", hands_to=[to]) for name, to in zip(names, following, strict=True)]
    return swarm("s", peers, **options)


async def test_the_next_peer_gets_the_task_and_a_typed_note_and_nothing_else():
    model = ScriptedModel(["My thoughts.", hand("b", {"invoice": 7})], "Settled.")
    outcome = await ask(ring("a", "b", note=Case), Text("Help"), model)
    assert (outcome.status, outcome.summary, outcome.steps) == ("done", "Settled.", 2)
    [baton] = model.prompts[1].texts
    assert json.loads(baton) == {"task": "Help", "note": {"invoice": 7}, "trail": ["a"]}


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (hand("c"), "Invalid enum value 'c'"),
        (hand("b", 7), "Expected `str`, got `int`"),
        (hand("b", "é" * 50), "102 bytes, over max_note_bytes=100"),
    ],
)
async def test_a_wrong_handoff_goes_back_to_its_model(wrong, reason):
    model = ScriptedModel(wrong, hand("b"), "Settled.")
    outcome = await ask(ring("a", "b", "c", max_note_bytes=100), Text("Help"), model)
    assert reason in model.prompts[1].results[0]
    assert outcome.steps == 2


@pytest.mark.parametrize(
    ("names", "status", "steps"), [("ab", "ping_pong", 5), ("abc", "step_budget", 8)]
)
async def test_circles_end_even_when_every_note_differs(names, status, steps):
    turns = count(1)
    model = ScriptedModel(then=lambda _: hand(names[(n := next(turns)) % len(names)], str(n)))
    outcome = await ask(ring(*names, max_handoffs=7), Text("Help"), model)
    assert (outcome.status, outcome.steps) == (status, steps)


async def test_later_peers_and_the_caller_hear_of_what_cannot_be_undone():
    @tool(effect="irreversible")
    async def refund() -> str:
        return "ok"

    team = swarm("s", [Peer("a", "", hands_to=["b"], tools=[refund]), Peer("b", "")])
    give_up = Call("reply_give_up", {"reason": "No."})
    model = ScriptedModel(Call("refund"), hand("b", "Refunded 7."), give_up)
    outcome = await ask(team, Text("Help"), model)
    assert json.loads(model.prompts[2].texts[0])["irreversible"] == "refund {}: ok"
    assert outcome.summary == "[Irreversible steps so far: refund {}: ok] No."


@pytest.mark.parametrize(
    ("reply", "error"),
    [(Handoff("a", "x"), UndeclaredCall), (Handoff("b", "x" * 600), CapExceeded)],
)
async def test_a_peer_in_code_is_held_to_the_edges_and_the_cap(reply, error):
    async def handle(baton, ctx):
        return reply

    coded = Actor("coded", Boundary(Baton[str], Handoff[str]), handle)
    with pytest.raises(error):
        await ask(swarm("s", [Peer("a", coded, hands_to=["b"]), Peer("b", "")]), Text("Help"))


@pytest.mark.parametrize(
    ("peers", "problem"),
    [
        ([Peer("a", "", hands_to=["z"])], "cannot hand to 'z'"),
        ([Peer("a", "", hands_to=["a"])], "cannot hand to 'a'"),
        ([Peer("a", "", hands_to="bob")], "hands_to is a list"),
        ([Peer("a", Actor("a", TEXTS, echo))], "must take Baton"),
        ([Peer("a", ""), Peer("b", "")], "no handoff leads to b"),
    ],
)
def test_a_wrong_swarm_is_refused(peers, problem):
    with pytest.raises(ConfigError, match=problem):
        swarm("s", peers)
