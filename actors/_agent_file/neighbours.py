"""The other agent files that a file names."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from weir.bus.errors import ConfigError

from .agent import AgentFile
from .source import read_source
from .values import Value, suggest
from .vocabulary import DISALLOWED

_MAX_SEARCHED = 1_000
_NOT_FOUND = "no agent file beside this one has that name. Name each, and put its file there."


def file_beside(item: Value) -> Path:
    name, folder = item.text(), item.path.parent
    if path := _by_file_name(name, folder):
        return path
    path = folder / (name if name.lower().endswith(".md") else f"{name}.md")
    near = [file.stem for file in folder.glob("*.md") if file != item.path]
    fix = suggest(path.stem, near) if near else "Create it."
    raise item.mistake(f"there is no file {path}. {fix}")


def agents_named_by(file: AgentFile) -> Iterator[tuple[str, Path]]:
    """The agents in Copilot's `agents` and in Claude's `Agent(a, b)`, each with its file."""
    names = [item.text() for item in file.given["agents"].items()] if "agents" in file.given else []
    for wish in file.equipment.wishes:
        if "agents" in wish.powers and wish.scope:
            names += [name.strip() for name in wish.scope.split(",")]
    denied = [wish for wish in file.equipment.denied if "agents" in wish.powers]
    folder = file.front.path.parent
    for name in dict.fromkeys(names):
        if any(wish.covers(name) for wish in denied):
            file.omissions.add(name, DISALLOWED)
        # Only a name, since a path would let a stranger's file choose any other to be loaded.
        elif Path(name).name == name and (
            path := _by_file_name(name, folder) or _by_name(name, folder)
        ):
            yield name, path
        else:
            file.omissions.add(name, _NOT_FOUND)


def _by_file_name(name: str, folder: Path) -> Path | None:
    names = [name] if name.lower().endswith(".md") else [f"{name}.md", f"{name}.agent.md"]
    return next((folder / each for each in names if os.path.isfile(folder / each)), None)


def _by_name(name: str, folder: Path) -> Path | None:
    for path in islice(sorted(folder.glob("*.md")), _MAX_SEARCHED):
        with suppress(ConfigError):  # such as a README
            if (entry := read_source(path)[0].mapping().get("name")) and entry.text() == name:
                return path
    return None
