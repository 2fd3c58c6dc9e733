"""Sessions that a release's own code stored, carried on by today's code.

These tests outlive rewrites, so they use only public names, and look for the apps' own words and
never for Weir's. `released/sessions/make.py` adds a release's journals.
"""

import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.journal.released.sessions import agents, dumps
from tests.journal.released.sessions.catalog import APPS, FIRST_RELEASE_ONLY, build
from tests.journal.released.sessions.world import KEY, PINS, World
from tests.journal.support import copy_released
from weir.actors import AgentStopped, Text
from weir.actors.patterns import Outcome
from weir.bus import WeirError
from weir.bus.errors import InDoubt
from weir.journal import Journal

FOLDER = Path(__file__).with_name("released") / "sessions"
RELEASES = ["0.1.0", "0.2.0"]
SHIPPED = Text("Shipped.")
CHARGED = "charged A7 40 EUR"


@pytest.fixture
def impatient():
    """Turns off the fixture of this name, so that resuming has the patience that users get."""


@dataclass
class Stored:
    """A copy of a release's journal, and what today's code has done to the world since."""

    release: str
    where: str
    keys: dict[str, dict[str, str]]
    world: World

    @asynccontextmanager
    async def resumed(self, id):
        self.app, bus = build(id, self.world, Journal(self.where, key=KEY))
        async with bus:
            session = await bus.resume(id)
            for turn in session.turns:
                with suppress(WeirError):
                    await turn.result()
            yield session

    async def finish(self, id):
        async with self.resumed(id) as session:
            return await session.turns[-1].result()

    async def replay(self, id):
        _, bus = build(id, world := World(), Journal(self.where, key=KEY))
        async with bus:
            turns = await bus.replay(id)
        assert (world.ran, world.asked) == ([], [])
        assert [(turn.same, turn.error) for turn in turns] == [(True, None)] * len(turns)
        return [turn.reply for turn in turns]

    def holds_in_clear(self, text):
        if "://" in self.where:
            sql = dumps.dump(self.where)
            return text in sql or text.encode().hex() in sql
        return any(text.encode() in file.read_bytes() for file in Path(self.where).parent.iterdir())


@pytest.fixture(params=RELEASES)
async def stored(request, where):
    copy_released(request.param, where)
    keys = json.loads((FOLDER / f"{request.param}.json").read_text())
    return Stored(request.param, where, keys, World())


def blocks(prompt, kind):
    content = (block for message in prompt.messages for block in message["content"])
    return [block[kind] for block in content if kind in block]


def calls(prompt):
    """The names of the calls in its history, each of which must have its own result."""
    uses, results = blocks(prompt, "toolUse"), blocks(prompt, "toolResult")
    assert sorted(use["toolUseId"] for use in uses) == sorted(r["toolUseId"] for r in results)
    return [use["name"] for use in uses]


def in_order(text, *parts):
    places = [text.find(part) for part in parts]
    return -1 not in places and places == sorted(places)


def shown(prompt):
    return "\n".join(prompt.texts + prompt.results)


async def test_every_session_is_listed_with_its_status_and_its_questions(stored):
    async with Journal(stored.where, key=KEY) as journal:
        statuses = {info.id: info.status for info in await journal.sessions()}
        questions = [(q.session, q.kind, q.subject) for q in await journal.questions()]
    by_ending = {"killed": "running", "closed": "interrupted", "finished": "done"}
    ids = [id for id in APPS if stored.release == RELEASES[0] or id not in FIRST_RELEASE_ONLY]
    assert statuses == {id: by_ending.get(id.partition("-")[2]) for id in ids} | {
        "approval-parked": "waiting",
        "timeout-parked": "in_doubt",
        "limit-failed": "failed",
    }
    assert ("approval-parked", "approval", "charge") in questions
    assert ("timeout-parked", "doubt", "charge") in questions


def assert_is_the_reply_of(app, reply):
    if app == "dag":
        assert (reply.status, reply.summary, len(reply.plans)) == ("done", "Shipped.", 1)
        results = {result.step.id: result.result for result in reply.results}
        assert results == {
            "w": "weighed A7",
            "c": CHARGED,
            "p": "packed A7",
            "s": "posted A7 (weighed A7)",
        }
    elif app in ("planner", "swarm"):
        assert reply == Outcome("done", "Shipped.", 2)
    else:
        assert reply == (Text("Paid, packed box, packed tube") if app == "graph" else SHIPPED)


@dataclass
class Rest:
    """What is left of a pattern's turn, and what its next model call must show, in this order."""

    ran: list[str]
    asked: list[str]
    history: list[str]
    recorded_model_calls: int


RESTS = {
    "loop": Rest(
        ["packed A7", "posted A7"],
        ["clerk", "clerk"],
        ["Ship order A7", "weighed A7", CHARGED, "packed A7"],
        3,
    ),
    "router": Rest(["posted A7"], ["shipping", "shipping"], ["Ship order A7", CHARGED], 2),
    "graph": Rest(["packed tube", "posted A7"], [], [], 2),
    "planner": Rest(
        ["packed A7", "posted A7", "verified"],
        ["executor", "executor", "planner"],
        ["Send it", "located", "weighed A7", "packed A7"],
        6,
    ),
    "dag": Rest(
        ["packed A7", "posted A7 (weighed A7)"],
        ["planner", "planner"],
        ["Ship order A7", CHARGED, "packed A7"],
        2,
    ),
    "supervisor": Rest(
        ["packed A7", "posted A7"],
        ["packer", "lead", "lead"],
        ["Box it", "weighed A7", "packed A7"],
        5,
    ),
    "swarm": Rest(
        ["posted A7"], ["packer", "packer"], ["Ship order A7", "It is paid.", "packed A7"], 3
    ),
}
MID_TURN = [f"{app}-{end}" for app in RESTS for end in ("killed", "closed")]


@pytest.mark.parametrize("id", [id for id in MID_TURN if id in APPS])
async def test_a_pattern_does_only_what_is_left_of_its_turn(stored, id):
    world, app = stored.world, id.partition("-")[0]
    rest = RESTS[app]
    async with stored.resumed(id) as session:
        reply = await session.turns[-1].result()
        assert dict(session.pins) == PINS
        assert session.spent["model_calls"] == rest.recorded_model_calls + len(rest.asked)
    assert_is_the_reply_of(app, reply)
    assert (world.ran, world.asked) == (rest.ran, rest.asked)
    if rest.asked:
        assert in_order(shown(world.prompts[0]), *rest.history)
    assert world.keys == stored.keys.get(id, {})
    assert await stored.replay(id) == [reply]


@pytest.mark.parametrize("app", RESTS)
async def test_a_finished_pattern_replays_offline(stored, app):
    [reply] = await stored.replay(f"{app}-finished")
    assert_is_the_reply_of(app, reply)


async def test_a_failed_turn_keeps_the_class_and_the_reason_of_its_error(stored):
    with pytest.raises(AgentStopped) as stop:
        await stored.finish("limit-failed")
    assert (stop.value.reason, stored.world.ran, stored.world.asked) == ("turn_limit", [], [])


async def test_an_approval_waits_under_its_old_id_and_then_runs_once(stored):
    async with Journal(stored.where, key=KEY) as journal:
        [listed] = await journal.questions(prefix="approval")
    async with stored.resumed("approval-parked") as session:
        [question] = session.questions
        assert (question.id, question.input) == (listed.id, {"order": "A7", "amount": 40} | PINS)
        assert (stored.world.ran, stored.world.asked) == ([], [])
        assert await (await session.approve(listed.id)).result() == SHIPPED
    assert (stored.world.ran, len(stored.world.asked)) == ([CHARGED, "posted A7"], 2)
    assert stored.world.prompts[0].results == ["weighed A7", CHARGED]


async def test_a_denied_call_does_not_run(stored):
    async with stored.resumed("approval-parked") as session:
        turn = await session.deny(session.questions[0].id, "Hold it")
        assert await turn.result() == Text("Held.")
    assert (stored.world.ran, len(stored.world.asked)) == ([], 1)


@pytest.mark.parametrize("happened", [True, False])
@pytest.mark.parametrize("id", ["doubt-killed", "doubt-closed"])
async def test_an_interrupted_payment_is_made_only_if_it_did_not_happen(stored, id, happened):
    async with stored.resumed(id) as session:
        with pytest.raises(InDoubt):
            await session.turns[-1].result()
        [doubt] = session.questions
        assert (doubt.subject, "A7" in doubt.details) == ("charge", True)
        assert (stored.world.ran, stored.world.asked) == ([], [])
        result = "The bank has it." if happened else None
        turn = await session.settle(doubt.id, happened=happened, result=result)
        assert await turn.result() == SHIPPED
    assert stored.world.ran == (["posted A7"] if happened else [CHARGED, "posted A7"])
    assert len(stored.world.asked) == 2
    assert in_order(shown(stored.world.prompts[0]), "weighed A7", result or CHARGED)


async def test_a_payment_that_timed_out_holds_back_the_next_effect_until_it_is_settled(stored):
    async with stored.resumed("timeout-parked") as session:
        [doubt] = session.questions
        assert (doubt.kind, stored.world.ran, stored.world.asked) == ("doubt", [], [])
        assert await (await session.settle(doubt.id, happened=False)).result() == SHIPPED
    assert (stored.world.ran, len(stored.world.asked)) == (["posted A7"], 1)


async def test_a_conversation_keeps_its_history_its_once_keys_and_its_secret(stored):
    world = stored.world
    assert stored.holds_in_clear(CHARGED)  # shows that the search can find what is not encrypted
    assert not stored.holds_in_clear(agents.PASSWORD)
    async with stored.resumed("conversation-finished") as session:
        reply = await session.ask(stored.app, agents.Request("Pay 8"))
        assert reply == Text("Done: paid invoice 8 in EUR")
        await session.ask(stored.app, agents.Request("Pay 7"))
    assert (world.ran, len(world.asked)) == (
        ["paid invoice 8 in EUR"],
        4,
    )  # `pay` checks the secret

    first = world.prompts[0]
    assert calls(first) == ["sign_in", "pay"]
    history = ["Sign in", "signed in with <secret:password>", "Pay 7", "paid invoice 7 in EUR"]
    history += ["Done: paid invoice 7", "Thanks", "You are welcome.", "Pay 8"]
    assert in_order(json.dumps(first.messages), *history)
    assert not any(agents.PASSWORD in prompt for prompt in world.prompts)
    assert not stored.holds_in_clear(agents.PASSWORD)


async def test_a_conversation_replays_offline(stored):
    signed_in, *later = await stored.replay("conversation-finished")
    assert signed_in == Text("Done: signed in with <secret:password>")
    assert later == [Text("Done: paid invoice 7 in EUR"), Text("You are welcome.")]


def signed_turns(prompt):
    """What the model gave in each turn that made a call, block by block."""

    def essence(block):
        match block:
            case {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}:
                return {"text": text, "signature": signature}
            case {"reasoningContent": {"redactedContent": redacted}}:
                return {"redactedContent": redacted}
            case {"toolUse": use}:
                return use["name"], use.get("reasoningSignature")
        return block.get("text")

    turns = (message["content"] for message in prompt.messages if message["role"] == "assistant")
    return [list(map(essence, turn)) for turn in turns if any("toolUse" in b for b in turn)]


def as_given(*tools):
    return [
        [*agents.thoughts(number), "Next step.", (tool, f"call-signature-{number}")]
        for number, tool in enumerate(tools)
    ]


async def test_reasoning_and_signatures_go_back_in_order_in_mid_turn(stored):
    assert await stored.finish("reasoning-killed") == SHIPPED
    assert stored.world.ran == ["posted A7"]
    first, last = map(signed_turns, stored.world.prompts)
    assert (first, last) == (as_given("weigh", "charge"), as_given("weigh", "charge", "post"))


async def test_reasoning_and_signatures_go_back_in_order_from_a_finished_turn(stored):
    assert await stored.replay("reasoning-finished") == [SHIPPED]
    async with stored.resumed("reasoning-finished") as session:
        assert await session.ask(stored.app, Text("Has it gone?")) == SHIPPED
    [prompt] = stored.world.prompts
    assert (signed_turns(prompt), stored.world.ran) == (as_given("weigh", "charge", "post"), [])


async def test_what_hooks_and_a_skill_did_stands_and_they_go_on_working(stored):
    assert await stored.finish("hooks-killed") == SHIPPED
    assert stored.world.ran == ["packed A7", "posted A7"]
    assert stored.world.keys == stored.keys["hooks-killed"]
    first, last = stored.world.prompts
    assert calls(first) == ["skills", "weigh", "charge", "pack"]
    assert in_order(shown(first), "Use brown tape.", "scales are broken", "charged A7 35 EUR")
    assert [result.count("(audited)") for result in last.results] == [1] * 5
    assert (first.instructions.count("How orders go out."), "skills" in first.tools) == (1, True)
    assert await stored.replay("hooks-killed") == [SHIPPED]


async def test_a_context_that_was_shrunk_does_not_overflow_again(stored):
    assert await stored.finish("overflow-killed") == Text("Read.")
    assert stored.world.ran == ["read 6"]  # the model would have noted an overflow here
    first, _ = stored.world.prompts
    assert in_order(shown(first), "Ship order A7", CHARGED, "page 1 read", agents.page(5).strip())
    assert agents.page(1).strip() not in shown(first)
    assert await stored.replay("overflow-killed") == [Text("Read.")]


@pytest.mark.parametrize("stored", RELEASES[:1], indirect=True)
async def test_a_turn_full_of_a_models_mistakes_goes_on_after_the_last_of_them(stored):
    assert await stored.finish("mistakes-killed") == SHIPPED
    assert stored.world.ran == ["posted A7"]
    first, _ = stored.world.prompts
    assert calls(first) == ["charge", "teleport", "courier", "courier", *["reserve"] * 8, "charge"]
    failed = [result["status"] == "error" for result in blocks(first, "toolResult")]
    assert failed == [True, True, False, False, *[True] * 8, False]
    assert in_order(shown(first), "quoted air", "quoted sea", "The shelf is empty.", CHARGED)
    assert await stored.replay("mistakes-killed") == [SHIPPED]


@pytest.mark.parametrize("stored", RELEASES[:1], indirect=True)
async def test_a_call_and_a_reply_that_were_refused_stay_refused(stored):
    assert await stored.finish("habits-killed") == agents.Receipt(posted=True)
    assert stored.world.ran == ["packed A7", "posted A7"]
    first, _ = stored.world.prompts
    assert calls(first) == ["charge", "charge", "pack"]
    assert await stored.replay("habits-killed") == [agents.Receipt(posted=True)]
