"""MCP servers, from pasted entries, from `.mcp.json`, and from other programs' agent files."""

import json
import sys
from pathlib import Path

import pytest

from tests.actors.agent_files.support import results_of, tools_of
from tests.support import ask
from weir.actors import Text
from weir.actors.testing import Call, ScriptedModel
from weir.bus.errors import ConfigError, Waiting

SERVER = Path(__file__).parent.parent / "toolkit/mcp_server.py"
ENTRY = {"type": "stdio", "description": "Tests.", "command": sys.executable, "args": [str(SERVER)]}


@pytest.fixture
def made(monkeypatch):
    """The arguments of each server, by its name. None of them is started."""
    made = {}

    def note(name, **arguments):
        made[name] = arguments

    monkeypatch.setattr("weir.actors._agent_file.servers.McpServer", note)
    return made


@pytest.mark.slow
async def test_a_project_file_is_used_as_an_editor_saves_it(load, monkeypatch):
    monkeypatch.setenv("GREETING", "hello")
    entry = {**ENTRY, "env": {"WHO": "${GREETING:-hi} ${UNSET_NAME:-a//b} 🙂"}, "tools": ["who"]}
    text = json.dumps({"inputs": [], "servers": {"test": entry}}, indent="\t")
    actor = load("mcp: .mcp.json", **{".mcp.json": f"\ufeff// Ours.\n/* All\nof them. */{text}"})
    assert await results_of(actor, Call("who")) == ["hello a//b 🙂 None"]


@pytest.mark.slow
async def test_an_entry_can_rename_tools_and_ask_for_approval(load):
    options = {"pid": {"name": "process"}, "who": {"approval": True}}
    entry = {**ENTRY, "tools": ["pid", "who"], "prefix": "t", "options": options}
    actor = load(f"mcp: {json.dumps({'test': {**entry, 'trust_annotations': False}})}")
    model = ScriptedModel(Call("t_who"))
    with pytest.raises(Waiting):
        await ask(actor, Text("go"), model)
    assert list(model.prompts[0].tools) == ["process", "t_who", "read_artifact"]


@pytest.mark.slow
async def test_a_servers_tool_is_held_to_a_plans_step_timeout(load):
    actor = load(f"mcp: {json.dumps({'test': ENTRY})}\nplanning: {{step_timeout_seconds: 0.01}}")
    plan = Call("reply_plan", {"steps": [{"id": "a", "target": "hang", "params": {}}]})
    model = ScriptedModel(plan, Call("reply_give_up", {"reason": "Enough."}))
    assert "step_timeout_seconds" in (await ask(actor, Text("go"), model)).results[0].report


A, B = {"command": "a"}, {"type": "http", "url": "http://127.0.0.1:1/mcp", "args": []}
BOTH = json.dumps({"mcpServers": {"a": A, "b": B}})


@pytest.mark.parametrize(
    ("value", "names"),
    [
        (BOTH, "ab"),
        (json.dumps({"mcpServers": {"a": A}, "b": B}), "ab"),
        ("both.json", "ab"),
        ("{b: both.json}", "b"),
        ("[bare.json, {b: both.json}]", "ab"),
    ],
)
def test_a_file_can_be_pasted_named_or_picked_from(load, made, value, names, caplog):
    load(f"mcp: {value}", **{"both.json": BOTH, "bare.json": json.dumps({"a": A})})
    assert ("".join(made), made["b"]["url"], caplog.messages) == (names, B["url"], [])


def test_a_server_can_still_be_named_servers(load, made):
    load("mcp: {servers: {command: a -v, args: [b]}}")
    assert made["servers"]["command"] == ["a", "-v", "b"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${SET}", "yes"),
        ("${env:SET}", "yes"),
        ("${{ secrets.SET }}", "yes"),
        ("${SET:-no}", "yes"),
        ("${BLANK:-no}", "no"),
        ("a${UNSET_NAME:-}b", "ab"),
        ("${workspaceFolder}/x", "ROOT/x"),
        ("$SET ${SET%s}", "$SET ${SET%s}"),
    ],
)
def test_variables(load, made, monkeypatch, tmp_path, written, meant):
    monkeypatch.setenv("SET", "yes")
    monkeypatch.setenv("BLANK", " ")
    load(f"mcp: {{a: {{command: a, args: ['{written}']}}}}")
    assert made["a"]["command"] == ["a", meant.replace("ROOT", str(tmp_path))]


def test_an_argument_is_left_for_a_server_that_fills_it_in_from_its_env(load, made):
    load("mcp: {a: {command: a, args: ['Key:${OWN_KEY}'], env: {OWN_KEY: k}}}")
    assert (made["a"]["command"], made["a"]["env"]) == (["a", "Key:${OWN_KEY}"], {"OWN_KEY": "k"})


def test_a_programs_path_can_hold_a_space_and_it_can_have_a_folder(load, made, tmp_path):
    load("mcp: {a: {command: my tools/a.exe, cwd: my tools}}", **{"my tools/a.exe": ""})
    assert (made["a"]["command"], made["a"]["cwd"]) == (["my tools/a.exe"], tmp_path / "my tools")


def test_what_an_entry_does_not_get_is_reported(load, made, left_out):
    servers = {"a": {**A, "timeout": 5_000, "autoApprove": []}, "b": {**B, "disabled": True}}
    load("mcp: .mcp.json", **{".mcp.json": json.dumps({"mcpServers": servers})})
    assert (list(made), "timeout" in made["a"]) == (["a"], False)
    assert left_out().keys() == {"timeout of a", "autoApprove", "b"}


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ('{"type": "sse", "url": "http://127.0.0.1/sse"}', "Write `type: http`"),
        ('{"type": "http", "command": "a"}', "type http needs a url"),
        ('{"type": "pigeon", "command": "a"}', "Use stdio or http"),
        ('{"command": "a", "options": {"x": {"aproval": true}}}', "Did you mean 'approval'?"),
        ('{"command": "a", "options": {"x": {"effect": "big"}}}', "effect is 'big'"),
        ('{"comand": "a"}', "Did you mean 'command'?"),
        ('{"command": "${input:program}"}', "only an editor can ask"),
        ('{"command": "${UNSET_NAME}"}', "UNSET_NAME is not set"),
        ('{"command": "a", "cwd": "nowhere"}', "is not a folder"),
        ('{"command": "a" "args": []}', "this is not JSON"),
    ],
)
def test_a_mistake_names_the_json_file_and_its_line(load, entry, problem):
    with pytest.raises(ConfigError, match=r"^\.mcp\.json, line 3: ") as mistake:
        load("mcp: .mcp.json", **{".mcp.json": f'{{\n"mcpServers": {{\n"a": {entry}\n}}}}'})
    assert problem in str(mistake.value)


@pytest.mark.parametrize("text", ["", "[]"])
def test_a_file_that_holds_no_object_is_a_mistake(load, text):
    with pytest.raises(ConfigError, match="this is not a JSON object"):
        load("mcp: .mcp.json", **{".mcp.json": text})


@pytest.mark.parametrize(
    "front",
    [
        "mcp-servers: {a: {command: '${UNSET_NAME}', type: sse}}",
        "mcpServers: [{a: {command: a}}]",
        "mcpServers: [a]",
        "tools: mcp__a__who",
        "tools: ['a/*']",
    ],
)
def test_a_foreign_files_server_is_not_even_read_without_a_grant(load, made, left_out, front):
    load(front, **{".mcp.json": BOTH})
    assert (made, "mcp:SERVER" in left_out()["a"]) == ({}, True)


@pytest.mark.slow
async def test_a_granted_server_offers_only_the_tools_that_the_file_lists(load, monkeypatch):
    monkeypatch.setenv("GREETING", "hello")
    entry = json.dumps({**ENTRY, "type": "local", "tools": ["*"], "env": {"WHO": "$GREETING"}})
    actor = load(f"tools: [test/who]\nmcp-servers: {{test: {entry}}}", allow=["mcp:test"])
    assert await results_of(actor, Call("who")) == ["hello None"]
    assert await tools_of(actor) == ["who", "read_artifact"]


@pytest.mark.parametrize(
    ("front", "offered"),
    [
        ("tools: mcp__a__x, mcp__a__y", [["x", "y"]]),
        ("tools: mcp__a__x, mcp__a__y\ndisallowedTools: mcp__a__y", [["x"]]),
        ("tools: mcp__a", [None]),
        ("tools: [a]", [None]),
        ("model: inherit", [None]),
        ("tools: mcp__a\ndisallowedTools: mcp__a__y", []),
        ("tools: mcp__a__x\ndisallowedTools: mcp__*", []),
        ("tools: Read", []),
    ],
)
def test_a_server_that_is_only_named_comes_from_the_projects_file(load, made, front, offered):
    load(front, allow=["mcp:a"], **{".mcp.json": BOTH})
    assert [server["tools"] for server in made.values()] == offered


def test_a_granted_server_that_is_declared_nowhere_is_reported(load, left_out):
    load("tools: mcp__a__x", allow=["mcp:a"])
    assert "Add it to .mcp.json" in left_out()["a"]
