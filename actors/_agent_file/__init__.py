"""Agents as Markdown files: YAML front matter, and then the instructions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weir.bus import Actor, Bus
from weir.bus.errors import ConfigError

from .agent import AgentFile
from .grants import Grants
from .models import ModelPool
from .neighbours import agents_named_by, file_beside
from .values import suggest

MAX_FILES = 100


def load_agent(
    path: str | os.PathLike[str],
    *,
    root: str | os.PathLike[str] | None = None,
    allow: Sequence[str] = (),
) -> Actor[Any, Any]:
    """Load an agent from a Markdown file, with the subagents and the routes that it names.

    A file that names code, commands or servers must be trusted like code. Anything that a file asks
    for and does not get is logged as a warning to the logger `weir.actors`.

    Args:
        path: The agent file.
        root: The folder that file tools work under, unless a file sets its own. `None` means the
            working directory.
        allow: The permissions for tools that a file names in another program's words, such as
            `Write` or `Bash`. Each is `"read"`, `"edit"`, `"run:COMMAND"`, `"web:ORIGIN"` or
            `"mcp:SERVER"`. Without any, a file gets only those of them that it lists and that read
            files.

    Raises:
        ConfigError: If a file has a mistake. The message names the file and, if it can, the line.
    """
    grants = Grants(allow)
    actor, _ = _Team(grants).load(Path(path), Path(root or ".").resolve(), sticky=False)
    try:
        Bus(actor)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    grants.report_unused()
    return actor


@dataclass
class _Member:
    root: Path
    sticky: bool
    loaded: tuple[Actor[Any, Any], bool] | None = None


class _Team:
    """Each file becomes one actor, however many files name it."""

    def __init__(self, grants: Grants) -> None:
        self._grants = grants
        self._members: dict[Path, _Member] = {}
        self._ids: dict[str, Path] = {}
        self._models = ModelPool()

    def load(self, path: Path, root: Path, *, sticky: bool) -> tuple[Actor[Any, Any], bool]:
        """The actor, and whether its reply is final."""
        if known := self._members.get(path.resolve()):
            if known.loaded is None:
                raise ConfigError(f"{path.name} leads back to itself. Remove it from this list.")
            if (known.root, known.sticky) != (root, sticky):
                raise ConfigError(
                    f"{path.name} is used elsewhere under another root, or is both a route "
                    "of a conversation and something else. Make a copy with its own id."
                )
            return known.loaded
        if len(self._members) >= MAX_FILES:
            raise ConfigError(f"A team has at most {MAX_FILES} files.")
        self._members[path.resolve()] = member = _Member(root, sticky)
        file = AgentFile(path, root, self._grants, sticky=sticky)
        try:
            with file.front.blamed():
                team = dict([*self._named_by(file), *self._callable_by(file)])
                actor = file.actor(team, self._models.named_in(file.given), self._default_of(file))
        finally:
            file.omissions.report()  # which may explain a mistake, such as a plan with no tools
        member.loaded = actor, file.flag("final")
        if (twin := self._ids.setdefault(file.name, path)) != path:
            named = file.given.get("id") or file.given.get("name") or file.front
            raise named.mistake(f"{twin} has this id too. Change one.")
        return member.loaded

    def _named_by(self, file: AgentFile) -> Iterator[tuple[Actor[Any, Any], bool]]:
        entry = file.given.get("subagents") or file.given.get("routes")
        sticky = "routes" in file.given and file.flag("conversation")
        for item in entry.items() if entry else ():
            with item.blamed():
                yield self.load(file_beside(item), file.root, sticky=sticky)

    def _callable_by(self, file: AgentFile) -> Iterator[tuple[Actor[Any, Any], bool]]:
        """Load the subagents that a file names in other programs' words, leaving out any cycle."""
        for name, path in agents_named_by(file):
            if (known := self._members.get(path.resolve())) and known.loaded is None:
                file.omissions.add(name, "it would lead back to this agent. Remove it.")
            else:
                yield self.load(path, file.root, sticky=False)

    def _default_of(self, file: AgentFile) -> Actor[Any, Any] | None:
        """The loaded route that the file's `default` names, by its file's name or by its id."""
        if not (entry := file.given.get("default")):
            return None
        by_file: dict[str, Actor[Any, Any]] = {}
        for item in file.given["routes"].items():
            loaded = self._members[file_beside(item).resolve()].loaded
            assert loaded
            by_file[item.text().casefold().removesuffix(".md")] = loaded[0]
        routes = {actor.name.casefold(): actor for actor in by_file.values()} | by_file
        if entry.is_list:
            raise entry.mistake("default is one route. Write its name with no brackets.")
        if (name := entry.text().casefold().removesuffix(".md")) not in routes:
            raise entry.mistake(f"the default, {name!r}, is not in routes. {suggest(name, routes)}")
        return routes[name]
