"""A caller's pins, as they change during a session."""

from dataclasses import replace

import pytest

from tests.service import desk
from tests.service.claims import ADA, STAFF, claims_service, settled
from tests.service.conftest import desk_service
from weir.actors import Text
from weir.actors.testing import Call
from weir.bus import Actor, Bus
from weir.bus.errors import ConfigError
from weir.journal import Journal
from weir.service import Caller, Service

LOWERED = replace(ADA, pins={"limit": 50})


async def test_each_message_has_its_owners_latest_pins_and_never_those_of_staff():
    async with desk_service(pins={"limit": 1}) as service:
        id = (await settled(service, service.start(desk.Job("x"), caller=ADA))).session
        replies = [
            (await settled(service, service.send(id, desk.Job("x"), caller=caller))).reply.text
            for caller in (STAFF, LOWERED, STAFF, Caller("ada"), ADA)
        ]
        with pytest.raises(ConfigError, match="limit cannot be"):
            await service.send(id, desk.Job("x"), caller=Caller("ada", {"limit": "none"}))
        history = (await service.messages(id, caller=ADA)).items
    assert [reply[5:] for reply in replies] == [
        "975318642 acme",
        *["50 acme"] * 3,
        "975318642 acme",
    ]
    assert [each.from_user for each in history] == [True, False, True, False, True, True]
    assert [each.request is not None for each in history] == [each.from_user for each in history]


@pytest.mark.parametrize("how", ["send", "repin"])
async def test_an_approval_that_waits_is_put_again_under_the_lowered_limit(how):
    async with claims_service(Call("pay", {"dollars": 400})) as service:
        id = (await settled(service, service.start(Text("Pay"), caller=ADA))).session
        [old] = await service.questions(caller=STAFF)
        await service.repin(ADA)
        assert await service.questions(caller=STAFF) == [old]
        if how == "send":
            await settled(service, service.send(id, Text("Well?"), caller=LOWERED))
        else:
            await service.repin(LOWERED)
        [new] = (await service.state(id, 1, caller=STAFF, wait=20)).questions
        state = await settled(service, service.answer(id, new.id, "approve", caller=STAFF))
    assert (old.input["limit"], new.input["limit"]) == (975318642, 50)
    assert state.reply == Text("Paid 50 for acme")


async def test_an_owner_who_approves_brings_their_pins():
    async with claims_service(Call("pay", {"dollars": 400})) as service:
        before, after = (replace(caller, access="own") for caller in (ADA, LOWERED))
        state, limits = (
            await settled(service, service.start(Text("Pay"), caller=before), before),
            [],
        )
        while state.questions:
            [question] = state.questions
            limits.append(question.input["limit"])
            answering = service.answer(state.session, question.id, "approve", caller=after)
            state = await settled(service, answering, after)
    assert (limits, state.reply) == ([975318642, 50], Text("Paid 50 for acme"))


async def test_a_pin_that_a_handler_has_set_stays_until_the_callers_own_changes():
    async def tighten(job, ctx):
        ctx.pin(limit=10)
        return desk.Receipt(str(job.limit))

    app = Actor("desk", desk.app.boundary, tighten)
    async with Service(Bus(app).with_journal(Journal(":memory:"))) as service:
        id = (await settled(service, service.start(desk.Job("x"), caller=ADA))).session
        states = [
            await settled(service, service.send(id, desk.Job("x"), caller=caller))
            for caller in (ADA, LOWERED)
        ]
    assert [state.reply.text for state in states] == ["10", "50"]
