"""The Markdown teams, on scripted models and real tools."""

import json
import shutil
import subprocess
from pathlib import Path

import anyio
import pytest

from tests.support import of_type, watch
from weir.actors import Models, Text, load_agent
from weir.actors.events import ModelCall, ToolCall
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(EXAMPLES / "refactoring/project", root := tmp_path / "project")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Price the lines"]):
        subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)
    return root


def paths_in(listing):
    return list(dict.fromkeys(line.partition(":")[0] for line in listing.splitlines()[1:]))


def research(prompt):
    if not prompt.results:
        return [
            Call("git_log", {"repo_path": "."}),
            Call("search", {"text": "calc", "glob": "*.py"}),
        ]
    assert "Price the lines" in prompt.results[0]
    return Call("reply", {"paths": paths_in(prompt.results[1]), "notes": "One commit."})


def code(prompt):
    paths = json.loads(prompt.texts[0])["paths"]
    if not prompt.results:
        rename = {"old": "calc", "new": "line_price", "everywhere": True}
        return [
            *(Call("read_file", {"path": path}) for path in paths),
            *(Call("edit_file", {"path": path, **rename}) for path in paths),
            Call("run_command", {"command": "python -B -m unittest"}),
        ]
    passed = prompt.results[-1].startswith("Exit status 0") and "Ran 1 test" in prompt.results[-1]
    return Call("reply", {"changed": paths, "tests_pass": passed})


def review(prompt):
    if not prompt.results:
        return [Call("git_diff_unstaged", {"repo_path": "."}), Call("search", {"text": "calc"})]
    assert "+def line_price" in prompt.results[0]
    problems = [f"{path}: still says calc" for path in paths_in(prompt.results[1])]
    return Call("reply", {"approved": not problems, "problems": problems})


def lead(prompt):
    change = prompt.texts[0]
    last = json.loads(json.loads(prompt.results[-1])["brief"]) if prompt.results else {}
    match last:
        case {"approved": True}:
            return "Renamed, tested and reviewed."
        case {"problems": problems}:
            return Call("coder", {"change": change, "paths": [p.split(":")[0] for p in problems]})
        case {"paths": paths}:
            return Call("coder", {"change": change, "paths": paths})
        case {"tests_pass": passed}:
            return Call("reviewer", {"change": change}) if passed else "The tests fail."
    return Call("researcher", {"question": change})


@pytest.mark.external
async def test_the_team_renames_across_files_with_one_round_of_repair(project, tracing):
    team = load_agent(EXAMPLES / "refactoring/lead.md", root=project)
    rules = {"lead": lead, "researcher": research, "coder": code, "reviewer": review}
    roles = {name: ScriptedModel(then=rule, model_id=name) for name, rule in rules.items()}
    bus = Bus(team).provide(Models(roles=roles)).observe(tracing.provider)
    turn, events = await watch(bus, team, Text("Rename calc to line_price"))

    assert await turn.result() == Text("Renamed, tested and reviewed.")
    calls = of_type(events, ToolCall)
    assert all(call.ok for call in calls)
    handoffs = [call.tool for call in calls if call.actor == "lead"]
    assert handoffs == ["researcher", "coder", "reviewer", "coder", "reviewer"]
    texts = [file.read_text() for file in project.glob("[!.]*")]
    assert [("line_price" in text, "calc" in text) for text in texts] == [(True, False)] * 4
    crossed = " ".join(span.attributes.get("weir.payload", "") for span in tracing.spans)
    assert ("pricing.py" in crossed, "quantity" in crossed) == (True, False)
    assert {c.model for c in of_type(events, ModelCall) if c.actor == "reviewer"} == {"reviewer"}


async def test_the_research_workflow_runs_its_middle_steps_in_parallel():
    arrived, both = [], anyio.Event()

    def meets(said):
        async def rule(prompt):
            arrived.append(prompt)
            if len(arrived) == 2:
                both.set()
            await both.wait()
            return said

        return ScriptedModel(rule)

    roles = {
        "assistant": ScriptedModel(
            Call("search", {"text": "trout"}),
            lambda prompt: Call("reply", {"findings": prompt.results[0].splitlines()[1:]}),
        ),
        "analyst": meets("The counter changed."),
        "summariser": meets("More trout."),
        "writer": ScriptedModel(lambda prompt: prompt.texts[0]),
    }
    workflow = load_agent(EXAMPLES / "research/workflow.md")
    async with Bus(workflow).provide(Models(roles=roles)) as bus:
        report = await bus.ask(workflow, Text("Did the fish pass work?"))
    assert all("after.md:3: The counter recorded 310 trout" in prompt for prompt in arrived)
    assert report.text.split("\n\n") == [
        "[task]\nDid the fish pass work?",
        "[analyst]\nThe counter changed.",
        "[summariser]\nMore trout.",
    ]
