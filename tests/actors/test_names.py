"""Specialists, routes, tools and replies whose names are not English."""

import re

import pytest

from tests.support import TEXTS, ask
from weir.actors import GiveUp, Text, llm
from weir.actors.patterns import router, supervisor
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Message

NAMES = [
    "退款",
    "维修",
    "возврат",
    "धनवापसी",
    "คืนเงิน",
    "پس\u200cگیری",
    "Rückgabe",
    "İade",
    "环境-2",
]


def desk(name):
    async def answer(request, ctx):
        return Text(name)

    return Actor(name, TEXTS, answer, description="A desk.")


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        *((name, name) for name in NAMES),
        *((said, "维修") for said in ("维修。", "「维修」", "《维修》！", "\u3000**维修**\n")),
        ("«Возврат».", "возврат"),
        ("धनवापसी।", "धनवापसी"),
        ("\u200fپس\u200cگیری؟", "پس\u200cگیری"),
        ("„Ru\u0308ckgabe“", "Rückgabe"),
        ("iade", "İade"),
        ("环境－２", "环境-2"),
        ("不是维修。", "退款"),
    ],
)
async def test_a_route_is_understood_with_its_scripts_punctuation(said, meant):
    front = router("front", list(map(desk, NAMES)), default="退款")
    assert await ask(front, Text("?"), ScriptedModel(said)) == Text(meant)


async def test_each_specialist_is_a_tool_that_providers_accept_and_a_model_can_tell_apart():
    def call_all(prompt):
        by_title = {spec["description"].split(":")[0]: name for name, spec in prompt.tools.items()}
        return [Call(by_title[name], {"text": "?"}) for name in NAMES]

    model = ScriptedModel(call_all, "done")
    await ask(supervisor("lead", TEXTS, "", specialists=list(map(desk, NAMES))), Text("?"), model)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) for name in model.prompts[0].tools)
    assert model.prompts[1].results == [f'{{"status":"done","brief":"{name}"}}' for name in NAMES]


async def test_names_that_never_collided_stay_as_stored_sessions_have_them():
    model = ScriptedModel("done")
    await ask(llm("a", TEXTS, "", tools=[desk("Rückgabe"), desk("退款")]), Text("?"), model)
    assert list(model.prompts[0].tools) == ["R_ckgabe", "__"]


async def test_a_function_and_a_reply_can_be_named_in_any_script():
    class 收据(Message, tag=True):
        金额: int

    def 退款(金额: int) -> int:
        """把钱退回。"""
        return 金额

    def call(kind):
        def move(prompt):
            [name] = (name for name in prompt.tools if re.fullmatch(kind + "_[0-9a-f]{6}", name))
            return Call(name, {"金额": 5})

        return move

    model = ScriptedModel(call("tool"), call("reply"))
    agent = llm("a", Boundary(Text, 收据 | GiveUp), "", tools=[退款])
    assert await ask(agent, Text("?"), model) == 收据(5)
    assert all(name.isascii() for name in model.prompts[0].tools)
    assert "退款: 把钱退回。" in [spec["description"] for spec in model.prompts[0].tools.values()]
