"""What an agent file equips its agent with: tools, servers, a browser and skills."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from strands.plugins import Plugin
from strands.vended_plugins.skills import AgentSkills, Skill

from weir.bus.lowlevel import read_text

from .._tools.convert import tool
from .._tools.read_artifact import read_artifact
from .._tools.tool import Tool
from .._tools.toolbox import ToolSource
from ..toolkit._browser import WebBrowser
from ..toolkit._commands import words_of
from ..toolkit._files import Workspace
from ..toolkit._mcp.server import McpServer
from .code import load_object
from .source import MAX_FILE_BYTES, Value, suggest

_FILE_TOOLS = ("search", "read_file", "list_files", "edit_file")
_BUILT_IN = (*_FILE_TOOLS, "run_command", "read_artifact")
_SERVER_KEYS = ("command", "args", "env", "url", "headers", "tools", "per_session", "timeout")
_BROWSER_KEYS = ("origins", "logins", "irreversible", "max_bytes", "timeout", "headless")


def tools_of(given: Mapping[str, Value], root: Path) -> Iterator[Tool | ToolSource]:
    listed = given["tools"].items() if "tools" in given else []
    for position, entry in enumerate(listed):
        if _name(entry) in map(_name, listed[:position]):
            raise entry.mistake(f"{entry.text()} is listed twice. Keep one.")
        with entry.blamed():
            yield _tool(entry, given, Workspace(root))
    for key in ("commands", "command_timeout"):
        if key in given and all(_name(entry) != "run_command" for entry in listed):
            raise given[key].mistake(f"{key} is for run_command. Add that to tools.")
    for name, entry in given["mcp"].mapping().items() if "mcp" in given else ():
        with entry.blamed():
            settings = entry.mapping(_SERVER_KEYS)
            if "tools" in entry.mapping() and "tools" not in settings:
                raise entry.mapping()["tools"].mistake(
                    "list some tools, or remove the key for all."
                )
            yield _server(name, settings, root)
    if "browser" in given:
        with given["browser"].blamed():
            yield _browser(given["browser"])


def _name(entry: Value) -> str:
    if entry.is_mapping:
        raise entry.mistake("write a tool of your own as module:function, with no space.")
    return entry.text()


def _tool(entry: Value, given: Mapping[str, Value], workspace: Workspace) -> Tool | ToolSource:
    name = _name(entry)
    if ":" in name:
        found = load_object(entry)
        return found if isinstance(found, ToolSource) else tool(found)
    if name not in _BUILT_IN:
        own = "A tool of your own is written module:function."
        raise entry.mistake(f"{name!r} is not a built-in tool. {suggest(name, _BUILT_IN)} {own}")
    if name != "run_command":
        return read_artifact if name == "read_artifact" else getattr(workspace, name)
    if "commands" not in given:
        raise entry.mistake("run_command needs its list. Add one, as in `commands: [pytest -q]`.")
    timeout = {"timeout": given["command_timeout"].number()} if "command_timeout" in given else {}
    if not given["commands"].is_list and ", " in given["commands"].text():
        raise given["commands"].mistake("a command can hold a comma. Put each on a `- ` line.")
    with given["commands"].blamed():
        commands = [command.text() for command in given["commands"].items(commas=False)]
        return workspace.run_command(commands, **timeout)


def _server(name: str, given: Mapping[str, Value], root: Path) -> McpServer:
    options: dict[str, Any] = {}
    for key, entry in given.items():
        match key:
            case "command" | "args":
                words = [_expanded(item) for item in entry.items()] if entry.is_list else None
                options[key] = words_of(_expanded(entry)) if words is None else words
            case "env" | "headers":
                options[key] = {k: _expanded(value) for k, value in entry.mapping().items()}
            case "url":
                options[key] = _expanded(entry)
            case "tools":
                options[key] = [item.text() for item in entry.items()]
            case _:
                options[key] = entry.flag() if key == "per_session" else entry.number()
    command = [*options.pop("command", ()), *options.pop("args", ())]
    return McpServer(name, command=command, cwd=root, **options)


def _expanded(entry: Value) -> str:
    """`${NAME}` keeps keys out of the file."""

    def variable(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1], "").strip()):
            raise entry.mistake(f"{match[1]} is not set. Set it in the environment or in .env.")
        return value

    return re.sub(r"\$\{(\w+)\}", variable, entry.text())


def _browser(entry: Value) -> WebBrowser:
    given = entry.mapping(_BROWSER_KEYS)
    if "origins" not in given:
        raise entry.mistake("browser needs its origins, as in `origins: [https://example.com]`.")
    readers: dict[str, Callable[[Value], Any]] = {
        "origins": lambda entry: [_expanded(item) for item in entry.items()],
        "logins": lambda entry: (entry.path.parent / entry.text()).absolute(),
        "irreversible": Value.text,
        "headless": Value.flag,
    }
    return WebBrowser(**{key: readers.get(key, Value.number)(e) for key, e in given.items()})


def skills_of(entry: Value) -> Plugin:
    """Each item is a folder with a SKILL.md, or a folder of such folders."""
    skills: list[Any] = []
    for item in entry.items():
        place = item.path.parent / item.text()
        files = (
            [place]
            if place.is_file()
            else [*place.glob("SKILL.md")] or sorted(place.glob("*/SKILL.md"))
        )
        if not files:
            raise item.mistake(f"there is no SKILL.md in {place}, or in a folder there.")
        for file in files:
            with item.blamed():
                text = read_text(file, MAX_FILE_BYTES)
            try:
                skills.append(skill := Skill.from_content(text))
            except Exception as error:
                raise item.mistake(f"{file} is not a skill: {error}.") from None
            skill.path = file.parent.absolute()
    return AgentSkills(skills)
