"""Files in the format of agent_framework, from which ours derives."""

import json
from pathlib import Path

import pytest

from tests.actors.agent_files.support import fields, first_prompt
from tests.actors.wire import Fails, Says, wire_server
from tests.support import ask
from weir.actors import Text, load_agent
from weir.actors.testing import Call, ScriptedModel
from weir.bus import SchemaViolation
from weir.bus.errors import ConfigError

TEMPLATE = "Work.\n---\n{{instruction}}"
PARAMETERS = """\
parameters:
  port: {description: Where., required: true, type: string}
  days: {required: false, type: integer}
  unit: {required: false, default: metres}
  boats: {required: false, type: array, fields: {name: string}}
  extra: {required: false, type: object}"""


async def test_required_and_the_json_types_are_held_to(load):
    actor = load(PARAMETERS)
    given = {"port": "Hull", "boats": [{"name": "Gull"}], "extra": {"a": [1]}}
    prompt = await first_prompt(actor, fields(**given))
    assert json.loads(prompt.texts[0]) == {**given, "days": None, "unit": "metres"}
    for bad in ({}, {**given, "extra": 1}, {**given, "boats": {"name": "Gull"}}):
        with pytest.raises(SchemaViolation):
            await first_prompt(actor, fields(**bad))


async def test_a_file_can_begin_with_its_first_key(load):
    Path("a.md").write_text(f"id: pilot\nrole: Harbour pilot\n---\n{TEMPLATE}")
    actor = load_agent("a.md")
    assert (actor.name, (await first_prompt(actor)).texts) == ("pilot", ["go"])


MINE = """
import anyio

def book(berth: int) -> str:
    raise AssertionError("A terminal tool is never run.")

async def stall() -> str:
    await anyio.sleep_forever()
"""


async def test_a_terminal_tools_arguments_are_the_reply(load):
    actor = load("terminal_tools: [submit, escalate]")
    model = ScriptedModel(Call("escalate", {"why": "fog", "ships": [1]}))
    assert await ask(actor, Text("go"), model) == Text('{"why":"fog","ships":[1]}')


async def test_a_terminal_tool_of_ones_own_is_checked_and_not_run(load):
    actor = load("tools: mine:book\nterminal_tools: book", **{"mine.py": MINE})
    model = ScriptedModel(Call("book", {"berth": "north"}), Call("book", {"berth": 4}))
    assert await ask(actor, Text("go"), model) == Text('{"berth":4}')
    assert "Expected `int`" in model.prompts[1].results[0]


def plan(*targets, **params):
    steps = [{"id": f"s{n}", "target": t, "params": params} for n, t in enumerate(targets)]
    return Call("reply_plan", {"steps": steps})


GIVE_UP = Call("reply_give_up", {"reason": "Enough."})


@pytest.mark.parametrize(("each_batch", "second"), [(True, "pending"), (False, "done")])
async def test_reflect_after_each_batch(load, caplog, each_batch, second):
    planning = f"{{enabled: true, reflect_after_each_batch: {each_batch}, ref_resolution: strict}}"
    steps = [
        {"id": "a", "target": "list_files", "params": {"glob": "none"}},
        {"id": "b", "target": "search", "params": {"text": "{{a}}"}},
    ]
    model = ScriptedModel(Call("reply_plan", {"steps": steps}), GIVE_UP)
    outcome = await ask(load(f"tools: Glob, Grep\nplanning: {planning}"), Text("go"), model)
    assert ([each.status for each in outcome.results], caplog.messages) == (["done", second], [])


async def test_a_step_that_outlasts_its_timeout_fails(load):
    front = "tools: mine:stall\nplanning: {step_timeout_seconds: 0.01}"
    actor = load(front, **{"mine.py": MINE})
    outcome = await ask(actor, Text("go"), ScriptedModel(plan("stall"), GIVE_UP))
    assert "step_timeout_seconds=0.01" in outcome.results[0].report


async def test_a_subagent_has_the_steps_timeout_as_its_deadline(load):
    stalls = "import anyio\nasync def before(request, ctx):\n    await anyio.sleep_forever()"
    front = "subagents: b\nplanning: {step_timeout_seconds: 0.01}"
    actor = load(front, b="behaviour: mine", **{"mine.py": stalls})
    outcome = await ask(actor, Text("go"), ScriptedModel(plan("b", text="go"), GIVE_UP))
    assert (outcome.results[0].status, "0.01" in outcome.results[0].report) == ("failed", True)


def test_lenient_references_are_reported(load, caplog):
    load("tools: Grep\nplanning: {enabled: true, ref_resolution: lenient}")
    assert "ref_resolution: lenient: a reference to nothing fails its step" in caplog.text


async def test_the_json_file_beside_it_gives_fallback_models(load, left_out, monkeypatch):
    beside = {"provider": "openai", "model": "big,small", "temperature": 0.1, "behavior": "a.B"}
    with wire_server(Fails(500), Says("Done.")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        actor = load("id: a", TEMPLATE, **{"main.json": json.dumps(beside)})
        assert await ask(actor, Text("go")) == Text("Done.")
    sent = [(request["model"], request["temperature"]) for request in server.requests]
    assert (sent, list(left_out())) == ([("big", 0.1), ("small", 0.1)], ["behaviors in main.json"])


def test_a_json_file_beside_one_with_no_template_is_not_its_settings(load, caplog):
    load("id: a", **{"main.json": '{"model": "nonsense:x", "rows": []}'})
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("front", "problem"),
    [
        ("parameters: {a: {type: 'string?', required: true}}", "the ? makes a optional"),
        ("parameters: {a: {requierd: true}}", "Did you mean 'required'?"),
        ("parameters: {a: {type: object, schema: a.json}}", "would not be enforced"),
        ("planning: {reflect: end, reflect_after_each_batch: true}", "Keep one"),
        ("planning: {step_timeout_seconds: -1}", "For no limit, write 0"),
        ("terminal_tools: [send it]", "cannot be a tool's name"),
        ("terminal_tools: [a]\nreply: {a: string}", "terminal_tools cannot go with reply"),
    ],
)
def test_a_mistake_is_named(load, front, problem):
    with pytest.raises(ConfigError, match=r"main\.md, line 2: ") as mistake:
        load(front)
    assert problem in str(mistake.value)
