"""The skills that a file names, and a tool for the files that come with them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from strands.plugins import Plugin
from strands.vended_plugins.skills import AgentSkills, Skill

from weir.bus.lowlevel import read_text

from .._strands.tools import ToolAdapter
from .._tools.convert import tool
from .._tools.results import ToolFailed
from ..toolkit._root import MAX_FILE_BYTES, Root
from .omissions import Omissions
from .source import read_source
from .values import FileMistake, Value

_FILE_NAMES = ("SKILL.md", "skill.md")
# From the agent's folder. Other programs keep `skills` next to `agents`.
_PLACES = (".", "skills", "../skills")
_KEYS = ("name", "description", "license", "compatibility", "metadata")
_MAX_LISTED = 250


def skills_of(entry: Value, omissions: Omissions) -> list[Plugin]:
    """Each item is a skill's name, a folder with a SKILL.md, or a folder of such folders."""
    skills: dict[str, Skill] = {}
    files: dict[str, Path] = {}
    for item in entry.items():
        for file in _files(item):
            skill = _read(file, item, omissions)
            if not (earlier := files.get(skill.name, file)).samefile(file):
                omissions.add(str(earlier), "a later skill has the same name. Rename one.")
            skills[skill.name], files[skill.name] = skill, file
    # A skill that is a single file of another name has no folder of its own.
    roots = {name: Root(file.parent) for name, file in files.items() if file.name in _FILE_NAMES}
    return [_Skills(list(skills.values()), roots)] if skills else []


def _files(item: Value) -> list[Path]:
    for place in (item.path.parent / folder / item.text() for folder in _PLACES):
        if place.is_file():
            return [place]
        for depth in ("", "*/"):
            by_folder = {f.parent: f for n in reversed(_FILE_NAMES) for f in place.glob(depth + n)}
            if by_folder:
                return sorted(by_folder.values())
    raise item.mistake(
        f"there is no SKILL.md in {item.path.parent / item.text()}, or in a folder there. Put the "
        "skill there, or in a folder `skills` that is beside this file or beside its folder."
    )


def _read(file: Path, item: Value, omissions: Omissions) -> Skill:
    with item.blamed():
        text = read_text(file, MAX_FILE_BYTES)
    try:
        skill = Skill.from_content(text)
    except Exception as error:
        # Weir's own reader is tried next. It forgives what pasting adds, such as no-break spaces,
        # and it names the line of a mistake.
        front, instructions = read_source(file, MAX_FILE_BYTES)
        name, description = map(front.mapping().get, ("name", "description"))
        if not (name and name.text() and description and description.text()):
            raise item.mistake(f"{file} is not a skill: {error}.") from None
        skill = Skill(name.text(), description.text(), instructions)
    skill.path = file.parent.absolute()
    with suppress(FileMistake):  # Strands takes some YAML that we do not, such as anchors
        for key in (
            key for key in read_source(file, MAX_FILE_BYTES)[0].mapping() if key not in _KEYS
        ):
            reason = "a skill is only text here, and sets no tool or option. Remove the key."
            omissions.add(f"{key} of the skill {skill.name}", reason)
    return skill


class _Skills(AgentSkills):
    """Strands tells the model of a skill's files, but gives it no way to read them."""

    def __init__(self, skills: list[Any], roots: Mapping[str, Root]) -> None:
        super().__init__(skills)
        self._roots = {name: root for name, root in roots.items() if any(_others(root, "."))}
        self._reader = tool(self.read_skill_file, effect="read_only", spill=True)

    async def init_agent(self, agent: Any) -> None:
        await super().init_agent(agent)
        if self._roots:
            agent.tool_registry.register_tool(ToolAdapter(self._reader))

    def read_skill_file(self, skill_name: str, path: str = ".") -> str:
        """Read a file that comes with a skill, by its path from the skill's folder.

        For a folder, list the files in it.
        """
        if not (root := self._roots.get(skill_name)):
            raise ToolFailed(f"The skills that have files are: {', '.join(self._roots)}.")
        if not (found := root.locate(path)).exists():
            raise ToolFailed(f"{skill_name} has no {path}. Leave out the path to list its files.")
        if not found.is_dir():
            return root.text(found, root.read(found))
        names = list(islice(_others(root, path), _MAX_LISTED + 1))
        more = ["There are more. Give a folder as the path."] * (len(names) > _MAX_LISTED)
        return "\n".join([*names[:_MAX_LISTED], *more])


def _others(root: Root, folder: str) -> Iterator[str]:
    return (name for name in map(root.name, root.walk(folder)) if name not in _FILE_NAMES)
