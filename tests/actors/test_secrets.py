import json
import logging

import pydantic
import pytest
import strands

from tests.support import TEXTS, ask, watch
from weir.actors import Models, Text, llm, tool
from weir.actors._content import ChatMessage, Prose, Reasoning, ToolUse
from weir.actors._models.model_request import ModelRequest
from weir.actors._models.redaction import redacted
from weir.actors.patterns import dag
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import read_artifact
from weir.bus import Actor, Boundary, Bus, Context, Message, Pinned, Secret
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


class Capped(pydantic.BaseModel):
    limit: Pinned[int]


@pytest.mark.parametrize("hint", [Secret, Stored, list[Capped]])
def test_a_strands_tool_cannot_take_a_secret_or_a_pin(hint):
    @strands.tool
    def sign_in(given: hint) -> str:
        """Sign in."""

    with pytest.raises(ConfigError, match="Pass the plain function"):
        llm("a", TEXTS, "", tools=[sign_in])


@pytest.mark.parametrize(
    ("hint", "result", "shown"),
    [
        (Secret, TOKEN, "<secret:fetch>"),
        (list[Secret], [TOKEN], '["<secret:value>"]'),
        (tuple[str, Secret], ("ada lovelace", TOKEN), '["ada lovelace","<secret:value>"]'),
        (Grant, {"token": TOKEN}, '{"token":"<secret:token>"}'),
    ],
)
async def test_the_placeholder_of_a_result_is_named_after_its_field_or_tool(hint, result, shown):
    def fetch() -> hint:
        return result

    model = ScriptedModel(Call("fetch"), "ok")
    await ask(llm("a", TEXTS, "", tools=[fetch]), Text("go"), model)
    assert model.prompts[1].results == [shown]


async def test_all_of_a_request_is_redacted_for_a_secret_that_is_learned_late():
    async def fetch(note: str) -> Secret:
        return TOKEN

    async def instructions(ctx):
        return f"Mind {TOKEN}."

    model = ScriptedModel(Call("fetch", {"note": TOKEN}), "ok")
    described = tool(fetch, description=f"Gives {TOKEN}.")
    await ask(llm("a", TEXTS, instructions, tools=[described]), Text(f"Is it {TOKEN}?"), model)
    assert [str(prompt).count(TOKEN) for prompt in model.prompts] == [3, 0]


async def test_a_weak_password_changes_no_schema_and_a_default_secret_is_in_none():
    async def sign_in(password: Secret, key: Secret = TOKEN) -> str:
        return key

    model = ScriptedModel(Call("sign_in", {"password": "<secret:password>"}), "ok")
    await ask(llm("a", Boundary(SignIn, Text), "", tools=[sign_in]), SignIn("password"), model)
    assert model.prompts[1].tools["sign_in"]["inputSchema"]["json"]["required"] == ["password"]
    assert TOKEN not in str(model.prompts)


async def test_what_a_provider_has_signed_goes_back_as_it_came():
    signed = (Reasoning(PASSWORD, "signature"), ToolUse("1", "t", {"a": PASSWORD}, "signature"))
    history = [ChatMessage("assistant", (*signed, Reasoning(PASSWORD), Prose(PASSWORD)))]
    sent = []

    async def handle(request, ctx):
        sent.extend(redacted(ModelRequest(None, history, [], 0), ctx).messages[0].parts)

    await ask(Actor("a", Boundary(SignIn, None), handle), SignIn(PASSWORD))
    assert sent == [*signed, Reasoning("<secret:password>"), Prose("<secret:password>")]


async def test_an_artifact_cannot_be_read_to_the_middle_of_a_secret():
    async def store(ctx: Context) -> str:
        return ctx.artifacts.put(f"{PASSWORD} is the password").id

    model = ScriptedModel(
        Call("store"),
        lambda prompt: Call("read_artifact", {"id": prompt.results[0], "chars": 10}),
        "ok",
    )
    agent = llm("a", Boundary(SignIn, Text), "", tools=[store, read_artifact])
    await ask(agent, SignIn(PASSWORD), model)
    assert model.prompts[2].results[1].endswith("\n<secret:pa")
