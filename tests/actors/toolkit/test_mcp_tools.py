"""The names, the options and the schemas of a server's tools."""

import httpx2
import pytest

from tests.actors.toolkit.mcp_support import bare, spec
from tests.support import TEXTS, ask, results_of
from weir.actors import Models, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import McpServer
from weir.bus import Approval, Bus
from weir.bus.errors import ConfigError, Waiting

TEXT = {"type": "string"}
SEND = spec("send", {"type": "object", "properties": {"to": TEXT}})


async def who_answers(*tools):
    """For each name that a model is offered, the server and the tool that a call reaches."""

    def call_each(prompt):
        return [Call(name) for name in prompt.tools if name != "read_artifact"]

    model = ScriptedModel(call_each, "done")
    await ask(llm("a", TEXTS, "", tools=tools), Text("go"), model)
    return dict(zip(model.prompts[0].tools, model.prompts[1].results, strict=False))


async def test_only_the_names_that_collide_get_their_servers_name():
    def fetch() -> str:
        return "own"

    wiki, desk = bare("wiki", "search", "a-b", "fetch"), bare("help desk", "search", "a_b", "x.y")
    assert await who_answers(wiki, fetch, desk) == {
        "fetch": "own",
        "wiki_search": "wiki search",
        "wiki_a-b": "wiki a-b",
        "wiki_fetch": "wiki fetch",
        "help_desk_search": "help desk search",
        "help_desk_a_b": "help desk a_b",
        "x_y": "help desk x.y",
    }


async def test_names_that_collide_within_a_server_are_told_apart_in_any_order():
    names = ["a.b", "a/b", "n" * 70 + "1", "n" * 70 + "2", "搜索", "查找"]
    answers = await who_answers(bare("s", *names))
    assert list(answers.values()) == [f"s {name}" for name in names]
    assert max(map(len, answers)) == 64
    assert await who_answers(bare("s", *reversed(names))) == answers


async def test_a_name_that_loses_its_letters_opens_the_description():
    model = ScriptedModel("ok")
    await ask(llm("a", TEXTS, "", tools=[bare("s", "搜索")]), Text("go"), model)
    assert next(iter(model.prompts[0].tools.values()))["description"].startswith("搜索")


async def test_a_prefix_goes_before_each_name_that_is_not_given():
    one = bare("one", "get", "put", prefix="my", options={"put": {"name": "store"}})
    assert await who_answers(one, bare("two", "get", "store", prefix="x-"), bare("3", "store")) == {
        "my_get": "one get",
        "store": "one put",
        "x-get": "two get",
        "x-store": "two store",
        "3_store": "3 store",
    }


async def test_a_tool_with_once_keys_keeps_its_name():
    mail = bare("mail", SEND, options={"send": {"once": "to"}})
    assert list(await who_answers(bare("chat", SEND), mail)) == ["chat_send", "send"]


async def test_two_names_that_were_both_given_are_a_mistake():
    servers = [bare(name, "get", options={"get": {"name": "read"}}) for name in "ab"]
    with pytest.raises(ConfigError, match="two tools named 'read'"):
        await who_answers(*servers)


async def test_once_holds_although_the_server_calls_the_tool_idempotent():
    hinted = {**SEND, "annotations": {"idempotentHint": True}}
    server = bare("mail", hinted, options={"send": {"once": "to"}})
    calls = (Call("send", {"to": to}) for to in "aab")
    assert [r.startswith("Not run") for r in await results_of([server], *calls)] == [0, 1, 0]


async def test_a_once_key_with_a_scope_holds_across_sessions():
    server = bare("mail", SEND, options={"send": {"once": "to", "scope": "tenant"}})
    agent = llm("a", TEXTS, "", tools=[server])
    model = ScriptedModel(then=lambda p: p.results[0] if p.results else Call("send", {"to": "a"}))
    async with Bus(agent).provide(Models(model)) as bus:
        replies = [await bus.ask(agent, Text("go"), pins={"tenant": tenant}) for tenant in "xxy"]
    assert [reply.text.startswith("Not run") for reply in replies] == [0, 1, 0]


async def test_once_keys_are_not_shared_between_the_tools_of_two_servers():
    agents = [
        llm(name, TEXTS, "", tools=[bare(name, SEND, options={"send": {"once": "to"}})])
        for name in ("mail", "chat")
    ]
    model = ScriptedModel(then=lambda p: p.results[0] if p.results else Call("send", {"to": "a"}))
    async with Bus(*agents).provide(Models(model)) as bus, bus.session() as session:
        replies = [(await session.ask(agent, Text("go"))).text for agent in agents]
    assert replies == ["mail send", "chat send"]


async def test_an_approval_is_asked_for_one_tool_only():
    server = bare("mail", SEND, "list", options={"send": {"approval": Approval()}})
    with pytest.raises(Waiting) as waiting:
        await results_of([server], Call("list"), Call("send", {"to": "a"}))
    assert [(q.subject, q.input) for q in waiting.value.questions] == [("send", {"to": "a"})]


@pytest.mark.parametrize(
    ("options", "effect"),
    [
        ({}, "read_only"),
        ({"trust_annotations": False}, None),
        ({"options": {"get": {"effect": "irreversible"}}}, "irreversible"),
    ],
)
async def test_annotations_can_be_distrusted_or_overruled(options, effect, tracing):
    server = bare("s", spec("get", annotations={"readOnlyHint": True}), **options)
    agent, model = llm("a", TEXTS, "", tools=[server]), ScriptedModel(Call("get"), "done")
    async with Bus(agent).provide(Models(model)).observe(tracing.provider) as bus:
        await bus.ask(agent, Text("go"))
    assert tracing.named("execute_tool get")[0].attributes.get("weir.effect") == effect


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"prefix": "a b"}, "its prefix is 'a b'"),
        ({"options": ["send"]}, "its options go by tool"),
        ({"options": {"effect": "irreversible"}}, "the options for 'effect' are 'irreversible'"),
        ({"options": {"send": {"aproval": Approval()}}}, "no option 'aproval'"),
        ({"options": {"send": {"approval": True}}}, "approval=Approval()"),
        ({"options": {"send": {"name": "a b"}}}, "cannot be a tool's name"),
        ({"options": {"send": {}}, "tools": ["list"]}, "options for 'send'. Add that"),
        ({"trust_annotations": "no"}, "trust_annotations is 'no'"),
        ({"auth": httpx2.BasicAuth("a", "b")}, "auth is for a url"),
        ({"auth": "token", "command": None, "url": "http://127.0.0.1/mcp"}, "auth is a str"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(options, problem):
    with pytest.raises(ConfigError, match=f"The MCP server s: .*{problem}"):
        McpServer("s", **{"command": "server", **options})


BROKEN = spec("broken", {"type": "object", "properties": {"a": {"pattern": "("}}})


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"options": {"sned": {"once": "to"}}}, "has no tool 'sned'. It has: send"),
        ({"options": {"send": {"once": "id"}}}, "no parameter 'id'"),
        ({"tools": ["broken"]}, "the schema of 'broken' cannot be used: '\\(' is not a regular"),
    ],
)
async def test_what_is_declared_of_a_tool_that_cannot_honour_it_is_an_error(options, problem):
    with pytest.raises(ConfigError, match=problem):
        await who_answers(bare("s", SEND, BROKEN, **options))


async def test_a_schema_that_cannot_be_used_is_reported_and_spoils_no_other_tool(caplog):
    odd = [spec("untyped", {"properties": {}}), {"name": "none"}, spec("out", outputSchema=[])]
    unusable = [
        BROKEN,
        spec("list", {"type": "array"}),
        spec("text", "object"),
        spec("members", {"type": "object", "properties": ["a"]}),
        spec("loose", {"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}}),
    ]
    assert list(await who_answers(bare("s", *unusable, *odd))) == ["untyped", "none", "out"]
    for tool, record in zip(unusable, caplog.records, strict=True):
        assert f"left out: the schema of {tool['name']!r} cannot be used" in record.getMessage()


async def test_a_model_is_sent_the_latest_draft_and_its_arguments_are_held_to_it():
    word = {"type": "string", "pattern": r"^\p{L}+$"}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"pair": {"type": "array", "items": [word, {"type": "number"}]}},
    }
    calls = [Call("tag", {"pair": pair}) for pair in (["Ærø", 1], ["a1", 1])]
    model = ScriptedModel(calls, "done")
    await ask(llm("a", TEXTS, "", tools=[bare("s", spec("tag", schema))]), Text("go"), model)
    sent, (good, bad) = (
        model.prompts[0].tools["tag"]["inputSchema"]["json"],
        model.prompts[1].results,
    )
    assert ("$schema" in sent, sent["properties"]["pair"]["prefixItems"][0]) == (False, word)
    assert (good, "'a1' does not match" in bad) == ("s tag", True)


async def test_a_result_that_breaks_its_schema_is_shown_with_a_warning():
    schema = {"type": "object", "properties": {"word": {"pattern": r"^\p{L}+$"}}}
    calls = (Call("get", {"data": {"word": word}}) for word in ("é", "1"))
    good, bad = await results_of([bare("s", spec("get", outputSchema=schema))], *calls)
    assert good == 's get\n{"word":"é"}'
    assert bad.startswith('s get\n{"word":"1"}\n[This does not fit the tool\'s own output schema')
