"""The keys, names and models of Claude-style and Copilot files."""

import pytest

from tests.actors.agent_files.support import results_of, tools_of
from tests.actors.wire import Fails, Says, wire_server
from tests.support import ask
from weir.actors import AgentStopped, Models, Text
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus
from weir.bus.errors import ConfigError

CLAUDE = """\
name: proofreader
description: Use it on drafts. Example: user: "Is this right?" # and it's thorough
tools: Read, Grep, Glob, Write, Bash, TodoWrite
model: sonnet
color: green
hooks:
  Stop:
    - hooks: [{type: command, command: touch ran}]"""

COPILOT = """\
name: 'Release Notes: Writer'
description: 'Writes release notes.'
model: ['GPT-5 (copilot)', 'Claude Sonnet 4.5']
tools: ['search/codebase', 'edit/editFiles', 'read/problems', 'tracker/*', 'web/fetch']
mode: subagent
argument-hint: Name a tag: any will do
handoffs:
  - {label: Publish, agent: publisher}"""


async def test_a_claude_file_loads_and_all_that_it_lacks_is_reported_once(load, caplog, tmp_path):
    actor = load(CLAUDE)
    assert actor.name == "proofreader"
    assert actor.description.startswith('Use it on drafts. Example: user: "Is this right?"')
    assert await tools_of(actor) == ["search", "read_file", "list_files"]
    assert not (tmp_path / "ran").exists()
    assert [(record.name, record.levelname) for record in caplog.records] == [
        ("weir.actors", "WARNING")
    ]
    assert caplog.messages[0].splitlines() == [
        "main.md is loaded without these:",
        "  color: Weir has no such setting. Remove it to silence this.",
        "  hooks: a file's hooks are never run, so they guard nothing. Write a `behaviour`.",
        "  Write: can change files. Allow `edit`.",
        "  Bash: can run commands. Allow `run:COMMAND`.",
        "  TodoWrite: Weir has no such tool. Give your own as module:function, or a server under "
        "`mcp`.",
        "  To allow something, give --allow WHAT, or load_agent(..., allow=[WHAT]).",
    ]


async def test_a_copilot_file_goes_by_its_files_name(load, left_out):
    actor = load(COPILOT, at="release notes.agent.md")
    assert actor.name == "release-notes"
    assert await tools_of(actor) == ["search", "read_file", "list_files"]
    assert left_out().keys() == {
        *("mode", "argument-hint", "handoffs"),
        *("edit/editFiles", "read/problems", "tracker", "web/fetch"),
    }


def test_a_file_with_nothing_left_out_says_nothing(load, caplog):
    load("name: a\nmodel: haiku\ntools: Read")
    assert caplog.messages == []


def test_a_strangers_name_cannot_drive_the_terminal(load, caplog):
    load('"x\\e[2Jy": 1')
    assert "x\\x1b[2Jy" in caplog.messages[0]


@pytest.mark.parametrize(
    ("front", "problem"),
    [
        ("modle: sonnet", "Did you mean 'model'?"),
        ("mode: openai:a", "Did you mean 'model'?"),
        ("nane: a", "Did you mean 'name'?"),
        ("Tools: Read", "Did you mean 'tools'?"),
        ("mpc: {}", "Did you mean 'mcp'?"),
        ("sub-agents: [a]", "Did you mean 'subagents'?"),
        ("disallowed_tools: Write", "Did you mean 'disallowedTools'?"),
        ("max_tool_calls: 3", "belongs under `limits:`"),
        ("tools: Read, serach", "Did you mean 'search'?"),
        ("maxTurns: 0", "max_turns is 0"),
        ("temperature: warm", "temperature is 'warm'"),
    ],
)
def test_a_slip_for_one_of_our_words_is_a_mistake_in_any_style(load, front, problem):
    with pytest.raises(ConfigError, match=r"main\.md, line 3: ") as mistake:
        load(f"color: red\n{front}")
    assert problem in str(mistake.value)


async def test_max_turns_is_enforced(load):
    with pytest.raises(AgentStopped, match="max_turns"):
        await results_of(load("tools: Glob\nmaxTurns: 1"), Call("list_files"))


async def answer(actor, models):
    async with Bus(actor).provide(models) as bus:
        return (await bus.ask(actor, Text("go"))).text


def says(text):
    return ScriptedModel(then=text)


@pytest.mark.parametrize("alias", ["sonnet", "inherit", "GPT-4.1 (copilot)"])
async def test_an_alias_is_a_role_that_the_general_model_plays_unless_it_is_mapped(
    load, alias, caplog
):
    actor = load(f"id: a\nrole: writer\nmodel: {alias}")
    mapped = {alias: says("mapped")}
    assert await answer(actor, Models(says("default"))) == "default"
    assert await answer(actor, Models(fallback=says("fallback"))) == "fallback"
    assert await answer(actor, Models(says("default"), roles=mapped)) == "mapped"
    assert await answer(actor, Models(roles={**mapped, "writer": says("role")})) == "role"
    assert caplog.messages == []


async def test_an_alias_that_nothing_serves_is_named(load):
    with pytest.raises(ConfigError, match=r"names 'opus', .* Give --model or --role"):
        await ask(load("model: opus"), Text("go"))


async def test_aliases_and_named_models_fail_over_in_their_order(load):
    with wire_server(Fails(500)) as down, wire_server(Says("own")) as up:
        first, last = (f"{{model: 'compat:m', base_url: '{s.url}'}}" for s in (down, up))
        actor = load(f"model: [{first}, large, small, {last}]")
        assert await answer(actor, Models(roles={"small": says("small")})) == "small"
        assert await answer(actor, Models()) == "own"
    assert len(down.requests) == 2


TEAM = {
    "checker.agent.md": "---\nname: Fact Checker\nagents: [lead]\n---\nI check.",
    "editor.agent.md": "---\ndescription: Edits.\n---\nI edit.",
    "README.md": "No front matter.",
}


@pytest.mark.parametrize(
    "front",
    [
        "tools: [agent]\nagents: [Fact Checker, editor, absent]",
        "tools: Agent(Fact Checker, editor, absent)",
    ],
)
async def test_subagents_are_found_by_name_and_a_circle_is_cut(load, left_out, front):
    lead = load(front, at="lead.agent.md", **TEAM)
    assert await tools_of(lead) == ["checker", "editor", "what_is_left"]
    assert "no agent file beside" in left_out()["absent"]
    assert "lead back" in left_out()["lead"]


async def test_a_subagent_can_be_disallowed_and_is_never_a_path(load, left_out):
    front = "agents: [editor, ../up]\ndisallowedTools: Agent(editor)\ntools: []"
    lead = load(front, at="team/lead.md", **{"team/editor.md": "---\n---\n"}, up="")
    assert (await tools_of(lead), left_out().keys()) == ([], {"editor", "../up"})
