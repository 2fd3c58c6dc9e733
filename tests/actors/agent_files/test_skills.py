"""A skill can be read to its end, with the files beside it."""

import re
from pathlib import Path

import pytest
from strands import AgentSkills, Skill

from tests.actors.agent_files.support import first_prompt, results_of, tools_of
from tests.support import TEXTS, ask
from weir.actors import Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus.errors import ConfigError

LONG = "Knead the dough again.\n" * 900 + "Last, turn the oven off."
ACTIVATE = Call("skills", {"skill_name": "baking"})


def skill(text="Knead.", more=""):
    return f"---\nname: baking\ndescription: Bread.\n{more}---\n{text}"


def read(path):
    return Call("read_skill_file", {"skill_name": "baking", "path": path})


def read_on(prompt):
    id, start = re.search(r"artifact (\w+),.* start=(\d+)", prompt.results[-1]).groups()
    return Call("read_artifact", {"id": id, "start": int(start), "chars": 8_000})


async def test_a_long_skill_is_read_to_its_end_from_a_file_or_from_python(load):
    from_file = load("skills: [baking]", **{"baking/SKILL.md": skill(LONG)})
    plugin = AgentSkills([Skill("baking", "Bread.", LONG)])
    for actor in (from_file, llm("baker", TEXTS, "Bake.", plugins=[plugin])):
        start, rest = await results_of(actor, ACTIVATE, read_on)
        assert ("oven off" in start, "oven off" in rest) == (False, True)


async def test_a_skill_can_be_longer_than_an_agent_file(load):
    actor = load("skills: [baking]", **{"baking/SKILL.md": skill(LONG * 15)})
    assert "Read on from start=" in (await results_of(actor, ACTIVATE))[0]


async def test_a_short_skill_with_no_files_costs_no_more_tools(load):
    assert await tools_of(load("skills: [baking]", **{"baking/SKILL.md": skill()})) == ["skills"]


async def test_the_files_beside_a_skill_are_listed_and_read_to_their_ends(load):
    files = {"baking/SKILL.md": skill(), "baking/rye.md": "Soak it.", "baking/a/b.txt": LONG}
    actor = load("skills: [baking]", **files)
    listed, short, _, rest = await results_of(
        actor, read("."), read("rye.md"), read("a/b.txt"), read_on
    )
    assert (listed, short, "oven off" in rest) == ("rye.md\na/b.txt", "Soak it.", True)


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("../main.md", "outside the root"),
        ("link.md", "outside the root"),
        (".env", "is hidden"),
        ("logo.png", "is not text"),
        ("absent.md", "Leave out the path to list"),
    ],
)
async def test_only_the_skills_own_text_can_be_read(load, path, refusal):
    files = {"baking/SKILL.md": skill(), "baking/.env": "KEY=1", "baking/logo.png": "\0"}
    actor = load("skills: [baking]", **files)
    Path("baking/link.md").symlink_to("../main.md")
    assert refusal in (await results_of(actor, read(path)))[0]


async def test_a_skill_that_is_one_file_does_not_open_the_folder_that_it_is_in(load):
    assert await tools_of(load("skills: [bread.md]", **{"bread.md": skill()})) == ["skills"]


async def test_a_planner_can_read_a_skills_files(load):
    files = {"baking/SKILL.md": skill(), "baking/rye.md": "Soak it."}
    actor = load("skills: [baking]\ntools: [search]\nplanning: true", **files)
    model = ScriptedModel(read("rye.md"), Call("reply_give_up", {"reason": "No rye."}))
    await ask(actor, Text("go"), model)
    assert model.prompts[-1].results == ["Soak it."]


@pytest.mark.parametrize(
    "file", [".claude/skills/baking/SKILL.md", ".claude/agents/skills/baking/skill.md"]
)
async def test_a_skill_is_found_by_its_name(load, file):
    actor = load("skills: baking", at=".claude/agents/a.md", **{file: skill()})
    assert "Bread." in await first_prompt(actor)


async def test_a_pasted_skill_loads_and_a_broken_one_names_its_line(load):
    pasted = load("skills: [a]", **{"a/SKILL.md": skill().replace(" ", "\xa0")})
    assert "Bread." in await first_prompt(pasted)
    with pytest.raises(ConfigError, match=r"SKILL\.md, line 4: remove the control character"):
        load("skills: [a]", **{"a/SKILL.md": skill(more="license: \x1b\n")})


async def test_a_skills_own_settings_grant_nothing_and_are_reported(load, left_out):
    files = {"a/SKILL.md": skill(), "b/SKILL.md": skill(more="allowed-tools: Bash\nlicense: MIT\n")}
    assert await tools_of(load("skills: [a, b]", **files)) == ["skills"]
    assert left_out().keys() == {"allowed-tools of the skill baking", "a/SKILL.md"}
