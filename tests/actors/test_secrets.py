import json
import logging

import pydantic
import pytest
import strands

from tests.support import TEXTS, ask, watch
from weir.actors import Models, Text, llm, tool
from weir.actors.patterns import dag
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Boundary, Bus, Message, Secret
from weir.bus.errors import ConfigError

PASSWORD, TOKEN = "correct-horse", "battery-staple"


class SignIn(Message):
    password: Secret


class Grant(Message):
    token: Secret


@pytest.fixture
def got():
    return []


@pytest.fixture
def tools(got):
    @tool(effect="irreversible")
    async def sign_in(password: Secret) -> Grant:
        got.append(password)
        return Grant(TOKEN)

    async def fetch(token: Secret) -> str:
        got.append(token)
        raise PermissionError(f"{token} has expired")

    async def post(text: str) -> str:
        got.append(text)
        return "posted"

    return [sign_in, fetch, post]


async def run(app, model, tracing, caplog):
    caplog.set_level(logging.DEBUG)
    bus = Bus(app).provide(Models(model)).observe(tracing.provider, record="prompts")
    turn, events = await watch(bus, app, SignIn(PASSWORD))
    told = str([model.prompts, events, [s.to_json() for s in tracing.spans], caplog.text])
    assert (PASSWORD in told, TOKEN in told, "<secret:token> has expired" in told) == (0, 0, 1)
    return turn


async def test_a_model_passes_secrets_between_tools_without_seeing_them(
    tools, got, tracing, caplog
):
    model = ScriptedModel(
        lambda prompt: Call("sign_in", prompt.texts[0]),
        lambda prompt: Call("fetch", prompt.results[-1]),
        Call("post", {"text": "<secret:password>"}),
        RuntimeError("down"),
    )
    turn = await run(llm("a", Boundary(SignIn, Text), "", tools=tools), model, tracing, caplog)
    assert got == [PASSWORD, TOKEN, "<secret:password>"]
    assert 'sign_in {"password":"<secret:password>"}' in str(turn.error)


async def test_a_plan_can_refer_a_secret_only_to_a_secret_parameter(tools, got, tracing, caplog):
    steps = [
        {"id": "a", "target": "sign_in", "params": {"password": "{{input.password}}"}},
        {"id": "b", "target": "post", "params": {"text": "{{a.token}}"}},
        {"id": "c", "target": "fetch", "params": {"token": "{{a.token}}"}, "after": ["b"]},
    ]
    model = ScriptedModel(Call("reply_plan", {"steps": steps}), Call("reply_done", {"summary": ""}))
    await run(dag("d", "", targets=tools, request=SignIn, reflect="end"), model, tracing, caplog)
    assert got == [PASSWORD, "<secret:token>", TOKEN]
    assert json.loads(model.prompts[0].texts[0])["input"] == {"password": "<secret:password>"}


class Stored(pydantic.BaseModel):
    token: Secret


@pytest.mark.parametrize("result", [Grant(TOKEN), {"all": [Grant(TOKEN)]}, Stored(token=TOKEN)])
async def test_a_secret_is_found_in_a_result_whose_type_is_not_declared(result):
    def fetch():
        return result

    model = ScriptedModel(Call("fetch"), "ok")
    await ask(llm("a", TEXTS, "", tools=[fetch]), Text("go"), model)
    assert '"token":"<secret:token>"' in model.prompts[1].results[0]


def test_a_strands_tool_cannot_take_a_secret():
    @strands.tool
    def sign_in(password: Secret) -> str:
        """Sign in."""

    with pytest.raises(ConfigError, match="Pass the plain function"):
        llm("a", TEXTS, "", tools=[sign_in])
