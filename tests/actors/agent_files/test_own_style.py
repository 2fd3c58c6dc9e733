import json
from pathlib import Path

import msgspec
import pytest

from tests.actors.wire import Fails, Says, wire_server
from tests.support import ask
from weir.actors import Models, Text, load_agent
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus, CapExceeded, SchemaViolation
from weir.bus.errors import ConfigError

LEAST = """\
---
id: researcher
role: assistant
tools: [search, read_file]
---
You answer questions from the documents.

---

Be brief.
"""


@pytest.mark.parametrize(
    "data",
    [
        LEAST.encode(),
        LEAST.encode("utf-8-sig"),
        LEAST.replace("\n", "\r\n").encode("utf-16"),
        f"\n  \n{LEAST}".replace("\n", " \r").replace(" \r \r--- \r \r", "\r\r---\r\r").encode(),
        LEAST.replace("[search, read_file]", "search, read_file")
        .replace("id:", "name:\t")
        .encode(),
        LEAST.replace("[search, read_file]", "\n  - search # why\n  - read_file\nmodel:").encode(),
    ],
    ids=["plain", "bom", "utf-16", "blank-lines", "commas", "block-list"],
)
async def test_the_least_that_works_loads_the_same_however_it_is_saved(load, data):
    Path("a.md").write_bytes(data)
    Path("notes.txt").write_text("The answer is 42.")
    actor, model = load_agent("a.md"), ScriptedModel(Call("search", {"text": "is 4"}), "42")
    async with Bus(actor).provide(Models(roles={"assistant": model})) as bus:
        assert await bus.ask(actor, Text("What is it?")) == Text("42")
    last = model.prompts[-1]
    assert (actor.name, list(last.tools)) == ("researcher", ["search", "read_file"])
    written, _, _ = last.instructions.rpartition("\n\n")
    assert written == "You answer questions from the documents.\n\n---\n\nBe brief."
    assert "notes.txt:1: The answer is 42." in last.results[0]


TYPED = """\
parameters:
  topic: string
  country: {values: [no, se], default: no}
  depth: {type: integer, min: 1, max: 3, default: 2, description: How deep.}
  tags: [string]
  key: secret?
  limit: {type: number, pinned: true}
reply:
  sources:
    type: list[object]
    fields: {url: text, trusted: bool}
caps: {request: 200}
pins: {limit: 5}"""


async def test_parameters_replies_caps_and_pins_are_held_to(load):
    actor = load(TYPED)
    model = ScriptedModel(then=Call("reply", {"sources": [{"url": "u", "trusted": True}]}))

    def request(**fields):
        return msgspec.Raw(json.dumps({"topic": "weirs", "tags": [], **fields}).encode())

    assert (await ask(actor, request(key="hunter22", limit=99), model)).sources[0].trusted
    assert json.loads(model.prompts[0].texts[0]) == {
        "topic": "weirs",
        "country": "no",
        "depth": 2,
        "tags": [],
        "key": "<secret:key>",
        "limit": 5,
    }
    await ask(actor, request(), model, pins={"limit": 1})
    assert json.loads(model.prompts[1].texts[0])["limit"] == 1
    with pytest.raises(SchemaViolation, match="Expected `int` <= 3"):
        await ask(actor, request(depth=4), model)
    with pytest.raises(CapExceeded):
        await ask(actor, request(topic="x" * 200), model)


async def test_subagents_make_a_supervisor_and_a_shared_file_is_one_actor(load):
    lead = load(
        "subagents: a, b.md\ntools: list_files",
        a="subagents: [c]",
        b="final: yes\nsubagents: [c]",
        c="",
    )
    model = ScriptedModel(Call("b", {"text": "go"}), "From b.")
    assert await ask(lead, Text("go"), model) == Text("From b.")
    assert list(model.prompts[0].tools) == ["a", "b", "what_is_left", "list_files"]


def test_a_shared_file_cannot_be_given_two_roots(load):
    with pytest.raises(
        ConfigError, match=r"b\.md, line 3: c\.md is used elsewhere under another root"
    ):
        load("subagents: a, b", a="subagents: c", b="root: ..\nsubagents: c", c="")


async def test_routes_make_a_router_whose_conversation_can_stick(load):
    desk = load("routes: [pay, it]\nconversation: true", pay="description: Wages.", it="")
    model = ScriptedModel("pay", "Which month?", Call("reply_hand_back"), "it", "Restart it.")
    async with Bus(desk).provide(Models(model)) as bus, bus.session() as session:
        replies = [(await session.ask(desk, Text(line))).text for line in ("Payslip", "Laptop")]
    assert replies == ["Which month?", "Restart it."]
    assert "- pay: Wages." in model.prompts[0]
    assert "User: Payslip" in model.prompts[-1]


async def test_a_default_route_takes_what_the_model_does_not_place(load):
    desk = load("routes: [pay, it]\ndefault: it.md", pay="", it="id: helpdesk")
    model = ScriptedModel("none", "Restart it.")
    assert await ask(desk, Text("Hm"), model) == Text("Restart it.")
    assert "I am it." in model.prompts[-1]


PLANNING = "planning:\n  enabled: {}\n  parallel_execution: no\n  max_steps: 1\n  reflect: end"


async def test_planning_makes_a_dag_of_the_tools_and_subagents(load):
    step = {"id": "s", "target": "a", "params": {"text": "{{input.text}}"}}
    plans = [Call("reply_plan", {"steps": [{**step, "id": id}]}) for id in "st"]
    actor = load(f"subagents: [a]\ntools: [search]\n{PLANNING.format(True)}", a="")
    outcome = await ask(actor, Text("go"), ScriptedModel(plans[0], "Did it.", plans[1]))
    assert (outcome.status, outcome.results[0].report) == ("step_budget", "Did it.")
    assert await ask(load(PLANNING.format(False)), Text("go"), ScriptedModel("Hi.")) == Text("Hi.")


MINE = """
from weir.actors import Text

def shout(word: str) -> str:
    return word.upper()

class Polite:
    def before(self, request, ctx):
        return Text(f"Please {request.text}")

    async def after(self, request, reply, ctx):
        return Text(f"{reply.text}, as you asked: {request.text}")
"""


async def test_tools_and_a_behaviour_come_from_python_beside_the_file(load):
    actor = load("tools: [mine:shout]\nbehavior: mine:Polite", **{"mine.py": MINE})
    model = ScriptedModel(Call("shout", {"word": "hi"}), lambda prompt: prompt.results[0])
    assert await ask(actor, Text("shout"), model) == Text("HI, as you asked: Please shout")


async def test_two_folders_can_each_have_a_module_of_the_same_name(load):
    files = {"mine.py": MINE, "b/mine.py": MINE.replace("upper", "title")}
    load("tools: [mine:shout]", **files, **{"b/b.md": "---\ntools: mine:shout\n---\n"})
    model = ScriptedModel(Call("shout", {"word": "hi"}), lambda prompt: prompt.results[0])
    assert await ask(load_agent("b/b.md"), Text("go"), model) == Text("Hi")


async def test_a_skill_is_loaded_only_on_demand(load):
    skill = "\ufeff---\r\nname: tides\r\ndescription: Reading tide tables.\r\n---\r\nAdd an hour."
    actor = load("skills: [skills]", **{"skills/tides/SKILL.md": skill})
    model = ScriptedModel(Call("skills", {"skill_name": "tides"}), "done")
    await ask(actor, Text("go"), model)
    before, after = model.prompts
    assert ("Reading tide tables." in before, "Add an hour." in before) == (True, False)
    assert "Add an hour." in after.results[0]
    assert after.instructions.count("<available_skills>") == 1


async def test_a_files_model_comes_before_the_fallback_and_after_the_default(load):
    with wire_server(Says("From its own.")) as server:
        own = f"final: true\nmodel: compat:m\nbase_url: {server.url}"
        lead, calls = load("subagents: [b]", b=own), Call("b", {"text": "go"})
        async with Bus(lead).provide(Models(fallback=ScriptedModel(calls))) as bus:
            assert await bus.ask(lead, Text("go")) == Text("From its own.")
    assert await ask(lead, Text("go"), ScriptedModel(calls, "Replaced.")) == Text("Replaced.")


async def test_a_file_gives_settings_and_a_list_of_models_that_fails_over(load):
    with wire_server(Fails(500)) as down, wire_server(Says("From the second.")) as up:
        agent = load(
            f"model:\n"
            f"  - {{model: compat:first, base_url: '{down.url}'}}\n"
            f"  - model: compat:second\n"
            f"    base_url: {up.url}\n"
            f"    settings: {{top_k: 20, temperature: 1}}\n"
            f"settings: {{temperature: 0.2, stop: ['7']}}"
        )
        assert await ask(agent, Text("go")) == Text("From the second.")
    sent = [
        [r.get(key) for key in ("temperature", "top_k", "stop")]
        for r in down.requests + up.requests
    ]
    assert sent == [[0.2, None, ["7"]], [0.2, 20, ["7"]]]


@pytest.mark.parametrize(
    ("front", "line", "problem"),
    [
        ("settings:\n  top_k: 1\n  temperature: warm", 4, "temperature is 'warm'"),
        ("settings:\n  temprature: 1", 3, "Did you mean 'temperature'"),
        ("settings: hot", 2, "settings must be `key: value` lines"),
        ("model: []", 2, "model names no model"),
        ("model:\n  - openai:a\n  - opnai:b", 4, "'opnai:b' does not name a model"),
        ("model:\n  - base_url: http://127.0.0.1", 3, "this names no model"),
        ("model: [openai:a, compat:b]\nbase_url: http://127.0.0.1", 3, "beside that model"),
        ("id: a\ntool: [search]", 3, "'tool' is not a known key. Did you mean 'tools'?"),
        ("tools:\n  - search\n  - read_fil", 4, "Did you mean 'read_file'?"),
        ("id: a\nname: b", 3, "id is given twice"),
        ("role: a\nid: front desk", 3, "cannot be a name"),
        ("id:a", 2, "each with a space"),
        ("id: a\nrole: Does this: and that", 3, "Put quotes around"),
        ("caps:\n\treply: 5", 3, "Indent with spaces"),
        ("id: a\ntools: [search\nrole: b", 3, "Check quotes, brackets and indents"),
        ("id: &a [x]\nrole: *a", 2, "needs quotes"),
        ("id: !!python/object/apply:os.getpid []", 2, "needs quotes"),
        ("id: " + "[" * 5_000, 2, "nested over 12 levels"),
        ("description: " + "x" * 40_000, 2, "over 32,000 characters"),
        ("id: a\nrole: \x07", 3, "control character"),
        ("base_url: http://127.0.0.1\nmodel: gpt", 3, "does not name a model"),
        ("id: a\nconversation: maybe", 3, "Use true or false"),
        ("limits:\n  max_turn: 5", 3, "Did you mean 'max_turns'?"),
        ("limits:\n  backoff: 1\n  max_turns: 0", 4, "max_turns is 0"),
        ("caps:\n  reply: 2kb", 3, "Use a number"),
        ("parameters:\n  a: strng", 3, "Did you mean 'string'?"),
        ("parameters:\n  a: {type: boolean, max: 3}", 3, "do not suit"),
        ("parameters:\n  a:\n    type: integer\n    default: few", 5, "does not fit a"),
        ("id: a\nsubagents: [helpr]", 3, "Did you mean 'helper'?"),
        ("id: a\nsubagents: [main]", 3, "leads back to itself"),
        ("routes: [helper]\ndefault: helpr", 3, "Did you mean 'helper'?"),
        ("routes: [helper]\ndefault: [helper]", 3, "default is one route"),
        ("id: a\ndefault: helper", 3, "default names one of the routes"),
        ("routes: [helper]\ntools: [search]", 3, "tools cannot go with routes"),
        ("tools: [search]\nplanning:\n  reflect: often", 4, "Use one of: batch, end"),
        ("tools: [search]\nplanning:\n  max_steps: 0", 4, "max_steps is 0"),
        ("id: a\ntools: [run_command]", 3, "run_command needs its list"),
        ("tools: [run_command]\ncommands: [ls | wc]", 3, "There is no shell"),
        ("id: a\ntools: [nowhere:f]", 3, "nowhere cannot be imported"),
        ("id: a\ntools: [json:lods]", 3, "Did you mean 'loads'?"),
        ("id: a\nbehaviour: json", 3, "has none of before, after, build"),
        ("mcp:\n  git:\n    tools: [a]", 4, "needs a command or a url"),
        ("mcp:\n  a:\n    url: ${NOT_SET_ANYWHERE}", 4, "NOT_SET_ANYWHERE is not set"),
        ("mcp:\n  a:\n    command: x\n    timeout: 0", 5, "timeout is 0"),
        ("id: a\nskills: [nowhere]", 3, "there is no SKILL.md"),
        ("role: a\nid: helper\nsubagents: [helper]", 3, "helper.md has this id too"),
        ("id: a\ntools: [search, search]", 3, "listed twice"),
        ("id: a\nreply: string", 3, "reply is `text`, or"),
        ("tools: [run_command]\ncommands: ls, pwd", 3, "Put each on a `- ` line"),
        ("mcp:\n  a:\n    command: x\n    tools:", 5, "list some tools"),
        ("id: a\nroot: nowhere", 3, "is not a folder"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(load, front, line, problem):
    with pytest.raises(ConfigError) as mistake:
        load(front, helper="")
    assert str(mistake.value).startswith(f"main.md, line {line}: ")
    assert problem in str(mistake.value)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Just words.", "b.md, line 1: there is no front matter"),
        ("\n\n---\nid: b\n", "b.md, line 3: no later line `---`"),
        ("\n\n---\nrol: b\n---", "b.md, line 4: 'rol' is not a known key"),
        ("x" * 300_000, "b.md is over 256,000 bytes"),
    ],
    ids=range(4),
)
def test_a_mistake_in_a_subagent_names_that_file(load, text, problem):
    with pytest.raises(ConfigError, match=problem):
        load("subagents: [b]", **{"b.md": text})
