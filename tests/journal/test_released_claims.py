"""What a release stored in format 2 is still honoured by today's code."""

import pytest

from tests.journal.released.sessions.claims import CUSTOMER, PHOTO, TENANT, build
from tests.journal.released.sessions.world import KEY, World
from tests.journal.support import copy_released
from weir.actors import Text
from weir.bus.errors import Waiting
from weir.journal import Journal
from weir.service import Service

RELEASES = ["0.2.0"]


@pytest.fixture
def world():
    return World()


@pytest.fixture(params=RELEASES)
def bus(request, where, world):
    return build(world, copy_released(f"claims-{request.param}", where))


async def test_a_tenant_keeps_its_once_keys_its_memory_and_its_budget(bus, world):
    async with bus:
        await bus.ask(bus.actors[0], Text("Pay 1 to AC-100"), pins=TENANT)
        acme = bus.scope("tenant", "acme")
        assert await acme.memory() == {"contact": "email"}
        assert await acme.budget() == {"model_calls": 500}
    assert world.ran == []
    assert world.prompts[-1].results[0].endswith("Its result was: paid 1 to AC-100")


async def test_an_untrusted_value_still_waits_and_the_photo_is_still_attached(bus, world):
    async with bus, await bus.resume("held") as session:
        [question] = session.questions
        assert "was read where it cannot be trusted" in question.details
        assert await (await session.approve(question.id)).result() == Text("Done.")
    assert world.ran == ["paid 7 to ZZ-9001"]
    assert world.prompts[-1].files == [PHOTO.data]


async def test_a_fork_is_still_a_fork_and_pays_only_when_approved(bus, where, world):
    async with Journal(where, key=KEY) as journal:
        [id] = [each.id for each in await journal.sessions() if "fork_of" in each.labels]
    async with bus, await bus.resume(id) as fork:
        [question] = fork.questions
        assert world.ran == []
        await (await fork.approve(question.id)).result()
        await bus.ask(bus.actors[0], Text("Pay 3 to AC-100"), pins=TENANT)
        fork.start(bus.actors[0], Text("Pay 4 to AC-100"))
        with pytest.raises(Waiting):
            await fork.turns[-1].result()
    assert world.ran == ["paid 2 to AC-100", "paid 3 to AC-100"]


async def test_a_finished_session_replays_offline(bus, world):
    async with bus:
        turns = await bus.replay("paid")
    assert [(turn.same, turn.reply) for turn in turns] == [(True, Text("Done."))] * 2
    assert (world.ran, world.asked) == ([], [])


async def test_a_customer_reads_their_history_and_carries_on(bus, world):
    async with Service(bus) as service:
        [listed] = (await service.sessions(caller=CUSTOMER)).items
        [said] = (await service.messages(listed.session, caller=CUSTOMER)).items
        assert (said.request["text"], said.reply) == ("Hello", Text("Done."))
        [photo] = said.attachments
        assert await service.attachment(listed.session, 1, photo.id, caller=CUSTOMER) == PHOTO
        await service.send(listed.session, Text("Pay 5 to AC-100"), caller=CUSTOMER)
        assert (await service.state(listed.session, caller=CUSTOMER, wait=30)).status == "done"
    assert world.ran == ["paid 5 to AC-100"]
