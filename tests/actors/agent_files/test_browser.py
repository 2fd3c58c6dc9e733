import shutil

import pytest

from tests.actors.agent_files.support import tools_of
from weir.actors import Models, Text
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus
from weir.bus.errors import ConfigError, Waiting
from weir.shopsite import Shop
from weir.shopsite._website import Website

BROWSER = "browser:\n  origins: [https://a.example]\n"
COMMIT = f"{BROWSER}  commits:\n    - control: cancel\n    - control: pay\n"


@pytest.mark.parametrize(
    ("front", "line", "problem"),
    [
        ("browser:\n  timeout: 5", 3, "needs its origins"),
        ("browser:\n  origins: [example.com]", 3, "Spell out each"),
        (f"{BROWSER}  timeout: 0", 4, "timeout is 0"),
        (f"{BROWSER}  irreversible: (", 4, "regular expression"),
        (f"{BROWSER}  view_bytes: 10", 4, "view_bytes is 10"),
        (f"{BROWSER}  secrets: [password]", 4, "`key: value` lines"),
        (f"{BROWSER}  secrets:\n    a: https://a.example\n    b: a.example", 6, "Spell out each"),
        (f"{BROWSER}  secrets:\n    a: ${{NOT_SET_ANYWHERE}}", 5, "NOT_SET_ANYWHERE is not set"),
        (f"{BROWSER}  commits:\n    control: pay", 5, "must be a list"),
        (f"{BROWSER}  commits: [pay]", 4, "needs its control or its request"),
        (f"{COMMIT}    - approval: true", 7, "needs its control or its request"),
        (f"{COMMIT}    - control: (", 7, "regular expression"),
        (f"{COMMIT}      request: /pay", 7, "not a method and an address"),
        (f"{COMMIT}      aproval: true", 7, "Did you mean 'approval'?"),
        (f"{COMMIT}      approval: maybe", 7, "Use true or false"),
        (f"{COMMIT}      once: true", 7, "once names a submitted field"),
        (f"{COMMIT}      scope: tenant", 6, "within which a once key holds"),
        (f"{COMMIT}    - control: pay", 5, "Two commits are for 'pay'"),
        (f"{COMMIT}      request: POST https://b.example/pay", 5, "at none of the origins"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_names_its_line(load, front, line, problem):
    with pytest.raises(ConfigError) as mistake:
        load(front)
    assert str(mistake.value).startswith(f"main.md, line {line}: ")
    assert problem in str(mistake.value)


async def test_the_scope_of_a_commit_is_declared(load):
    agent = load(f"{COMMIT}      once: invoice\n      scope: tenant")
    assert (list(agent.scopes), "fill_form" in await tools_of(agent)) == (["tenant"], True)


@pytest.mark.external
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
async def test_a_commit_waits_for_a_person(load, monkeypatch, request):
    site = Website(shop := Shop())
    request.addfinalizer(site.close)
    shop.add("mg-620", 1)
    monkeypatch.setenv("SHOP", site.url)
    agent = load("""browser:
  origins: ${SHOP}
  view_bytes: 1,000
  secrets: {password: "${SHOP}"}
  commits:
    - request: POST ${SHOP}/checkout
      approval: true
      once: reference""")
    model = ScriptedModel(Call("open_url", {"url": "/checkout"}), Call("click", {"ref": "e1"}), "!")
    async with Bus(agent).provide(Models(model)) as bus, bus.session() as session:
        turn = session.start(agent, Text("Buy it"))
        with pytest.raises(Waiting):
            await turn.result()
        [question] = session.questions
        assert (question.input["fields"]["mg-620"], shop.orders) == ("1", [])
        await (await session.approve(question.id)).result()
    assert [order.skus for order in shop.orders] == [["mg-620"]]
    assert len(model.prompts[1].results[0]) < 1_200
