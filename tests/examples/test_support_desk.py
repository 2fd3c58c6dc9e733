from contextlib import asynccontextmanager

import pytest

from examples.support_desk import tour
from examples.support_desk.api import create_app
from examples.support_desk.desk import BackOffice
from tests.service.conftest import client_of, post
from weir.actors.testing import Call, ScriptedModel

ADA, BOB = ({"X-Tenant": "acme", "X-Customer": name} for name in ("ada", "bob"))
STAFF = {"X-Staff-Token": "s" * 16}
LOOK_UP = [Call(name, {"order": "A-1042"}) for name in ("payment", "parcel")]


@pytest.fixture
def office(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DESK_STAFF_TOKEN", "s" * 16)
    return BackOffice()


@asynccontextmanager
async def desk(office, *moves):
    """Its model replies with the results that it was last shown."""
    app = create_app(office, ScriptedModel(*moves, then=lambda prompt: " ".join(prompt.results)))
    async with app.router.lifespan_context(app), client_of(app) as client:
        yield client


async def say(client, who, text):
    return (await post(client, {"text": text}, "/desk/sessions", headers=who)).json()


def refund(dollars):
    return Call("refund", {"order": "A-1042", "dollars": dollars})


@pytest.mark.parametrize(("who", "told"), [(ADA, "$0.00. Delivered"), (BOB, "has no order")])
async def test_a_customer_is_told_only_of_their_own_order(office, who, told):
    async with desk(office, "orders", LOOK_UP) as client:
        assert told in (await say(client, who, "Where is A-1042?"))["reply"]["text"]


@pytest.mark.parametrize(("dollars", "refunded"), [(15, {"A-1042": 15}), (60, {})])
async def test_a_small_refund_is_made_once_and_none_passes_the_limit(office, dollars, refunded):
    async with desk(office, "refunds", refund(dollars), refund(dollars)) as client:
        state = await say(client, ADA, "Refund A-1042")
    assert (state["status"], office.refunds) == ("done", refunded)


async def test_a_large_refund_waits_across_a_restart_for_staff(office):
    async with desk(office, "refunds", refund(40)) as client:
        state = await say(client, ADA, "Refund A-1042")
    async with desk(office) as client:
        [question] = (await client.get("/desk/questions", headers=STAFF)).json()["questions"]
        url = f"/desk/sessions/{state['session']}/questions/{question['id']}?wait=20"
        for who, status, refunds in ((ADA, 403, {}), (STAFF, 200, {"A-1042": 40})):
            response = await client.post(url, json={"decision": "approve"}, headers=who)
            assert (response.status_code, office.refunds) == (status, refunds)


async def test_the_tour_shows_a_photo_a_correction_history_and_a_tenants_budget(office, capsys):
    await tour.main()
    printed = capsys.readouterr().out
    for line in (
        "Ada: Has it gone through?\n  [done] Not yet: it waits for approval.",
        "Refund $45. kettle.png → [done] It was withdrawn, and not done\n",
        "Make it $30. kettle.png → [done] Refunded $30.00.",
        "Ada: Refund $10 for A-1042.\n  [done] Not run: this was done before",
        "Ada: Hello?\n  [failed] BudgetExceeded",
        "Refunds made: {'A-1042': 30.0}",
    ):
        assert line in printed


def test_it_can_be_traced_and_load_tested(weir):
    app = ["Where is A-1042?", "--app", "examples.support_desk.desk:bus"]
    app += ["--pin", "customer=ada", "--pin", "tenant=acme", "--pin", "max_refund=50"]
    assert weir("run", *app, "--model", "stand-in", "--trace", "desk.json").status == 0
    assert "desk → desk.router" in weir("trace", "desk.json").out
    assert weir("load", *app, "--sessions", "5", "--json").json["succeeded"] == 5
