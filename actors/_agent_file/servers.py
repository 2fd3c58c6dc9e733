"""MCP servers, from entries in the front matter or in a file such as `.mcp.json`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..toolkit._commands import words_of
from ..toolkit._mcp.server import McpServer
from .keys import leave_out
from .omissions import Omissions
from .source import read_json
from .trust import approval_of, trusted_parameters, untrusted_fields
from .values import Value, suggest
from .variables import expanded
from .vocabulary import EVERYTHING, Wish

_KEYS = (
    *("type", "description", "disabled", "tools", "per_session", "timeout"),
    *("command", "args", "env", "cwd", "url", "headers"),
    *("prefix", "options", "trust_annotations", "questions", "untrusted"),
)
_ALIASES = {"transport": "type", "serverUrl": "url", "httpUrl": "url", "includeTools": "tools"}
_NEEDED_BY_TYPE = {
    **dict.fromkeys(("stdio", "local"), "command"),
    **dict.fromkeys(("http", "streamable-http", "streamable_http", "streamablehttp"), "url"),
    "remote": None,  # which may also be a command that relays to one
}
_ONLY_WITH = {"env": "command", "cwd": "command", "headers": "url"}
# These are the options of `tool` that can be written without Python.
_TOOL_OPTIONS: dict[str, Callable[[Value], Any]] = {
    **dict.fromkeys(("name", "description", "effect", "once", "scope", "supersedes"), Value.text),
    **dict.fromkeys(("spill", "final"), Value.flag),
    **dict.fromkeys(("max_bytes", "concurrency"), Value.number),
    "approval": approval_of,
    "trusted": trusted_parameters,
    "untrusted": untrusted_fields,
}
_WRAPPERS = ("mcpServers", "servers")
_PROJECT_FILES = (".mcp.json", ".vscode/mcp.json")


@dataclass(frozen=True)
class Servers:
    """Reads the entries of one agent file. Nothing is started until the agent runs."""

    root: Path
    wishes: Sequence[Wish]
    denied: Sequence[Wish]
    omissions: Omissions

    def entries(self, value: Value) -> dict[str, Value]:
        """The servers' entries by name, from a mapping, a JSON file's path, or a list of either."""
        if value.is_mapping:
            return _named(value)
        found: dict[str, Value] = {}
        for item in value.items():
            for name, entry in _named(item if item.is_mapping else _file(item)).items():
                if found.setdefault(name, entry) is not entry:
                    raise item.mistake(f"the server {name} is given twice. Keep one.")
        return found

    def of_the_project(self, name: str) -> Value | None:
        """The entry that Claude Code or VS Code would use for a server that a file only names."""
        files = (self.root / file for file in _PROJECT_FILES)
        found = (_named(read_json(file)).get(name) for file in files if file.is_file())
        return next(filter(None, found), None)

    def server(self, name: str, entry: Value, *, foreign: bool = False) -> McpServer | None:
        """Make a server with those of its tools that the file lists and does not disallow."""
        with entry.blamed():
            if (given := self._settings(name, entry, foreign)) is None:
                return None
            options = self._arguments(given, foreign)
            tools = self._wanted(name, options.pop("tools", None))
            denied = [w.scope for w in self.denied if {w.server, w.written} & {name, EVERYTHING}]
            if None in denied or (denied and tools is None):
                reason = "the file disallows some of this server. List the tools that it can use."
                self.omissions.add(name, reason)
                return None
            return McpServer(name, tools=tools and [t for t in tools if t not in denied], **options)

    def _wanted(self, name: str, offered: list[str] | None) -> list[str] | None:
        wishes = [w for w in self.wishes if w.server == name or w.written in (name, EVERYTHING)]
        if not (wishes and all(wish.scope for wish in wishes)):
            return offered
        wanted = {str(wish.scope): wish for wish in wishes}
        for tool in [tool for tool in wanted if offered is not None and tool not in offered]:
            self.omissions.add(wanted.pop(tool).written, "add that to its server's own `tools`.")
        return list(wanted)

    def _settings(self, name: str, entry: Value, foreign: bool) -> dict[str, Value] | None:
        """The checked keys of a server's entry, or `None` if the entry is disabled."""
        if entry.is_text and entry.text().endswith(".json"):
            offered = _named(_file(entry))
            if name not in offered:
                raise entry.mistake(f"that file has no server {name}. {suggest(name, offered)}")
            entry = offered[name]
        given = entry.mapping(_KEYS, _ALIASES, lambda k, e: leave_out(k, e, _KEYS, self.omissions))
        if "disabled" in given and given["disabled"].flag():
            self.omissions.add(name, "a disabled server. Remove `disabled` to use it.")
            return None
        if "tools" in entry.mapping() and "tools" not in given:
            raise entry.mapping()["tools"].mistake("list some tools, or remove the key for all.")
        _check_type(given)
        for key, other in _ONLY_WITH.items():
            if key in given and other not in given and not given.pop(key).is_empty:
                self.omissions.add(f"{key} of {name}", f"that is for a server with a {other}.")
        if (foreign or entry.path.suffix == ".json") and "timeout" in given:
            del given["timeout"]
            self.omissions.add(
                f"timeout of {name}",
                "programs differ on its unit. Paste the entry under `mcp`, and give seconds.",
            )
        return given

    def _arguments(self, given: dict[str, Value], foreign: bool) -> dict[str, Any]:
        def text(entry: Value) -> str:
            # Some servers fill in their own arguments from their `env`, to keep keys out of `ps`.
            kept = given["env"].mapping() if entry.key == "args" and "env" in given else ()
            return expanded(entry, self.root, bare=foreign, kept=kept)

        def words(entry: Value) -> list[str]:
            if entry.is_list:
                return [text(item) for item in entry.items()]
            # Other programs never split a command, so its path can hold spaces and backslashes.
            whole = entry.key == "command" and os.path.isfile(self.root / text(entry))
            with entry.blamed():
                return [text(entry)] if whole else words_of(text(entry))

        options: dict[str, Any] = {"command": [], "cwd": self.root}
        for key in (key for key in _KEYS if key in given):
            entry = given[key]
            match key:
                case "command" | "args":
                    options["command"] += words(entry)
                case "env" | "headers":
                    options[key] = {k: text(value) for k, value in entry.mapping().items()}
                case "url":
                    options[key] = text(entry)
                case "cwd":
                    options[key] = self.root / text(entry)
                    if not os.path.isdir(options[key]):
                        raise entry.mistake(f"{options[key]} is not a folder. Give one.")
                case "tools":
                    names = [item.text() for item in entry.items()]
                    options[key] = None if EVERYTHING in names else names
                case "options":
                    options[key] = {tool: _tool_options(e) for tool, e in entry.mapping().items()}
                case "prefix":
                    options[key] = entry.text()
                case "per_session" | "trust_annotations" | "questions" | "untrusted":
                    options[key] = entry.flag()
                case "timeout":
                    options[key] = entry.number()
        return options


def _tool_options(entry: Value) -> dict[str, Any]:
    given = entry.mapping(_TOOL_OPTIONS)
    options = {key: _TOOL_OPTIONS[key](value) for key, value in given.items()}
    return {key: option for key, option in options.items() if option is not None}


def _named(value: Value) -> dict[str, Value]:
    """The entries by name. A whole JSON file has them under a key such as `mcpServers`."""
    named = value.mapping()
    for wrapper in _WRAPPERS:
        if (inner := named.get(wrapper)) and inner.is_mapping and not _is_entry(inner):
            beside = {k: e for k, e in named.items() if e.is_mapping and _is_entry(e)}
            return inner.mapping() | beside
    return named


def _is_entry(value: Value) -> bool:
    entries = value.mapping()
    return any(key in entries and not entries[key].is_mapping for key in ("command", "url"))


def _file(item: Value) -> Value:
    if not os.path.isfile(path := item.path.parent / item.text()):
        raise item.mistake(
            f"there is no file {path}. Name one such as .mcp.json, relative to this file's folder."
        )
    return read_json(path)


def _check_type(given: dict[str, Value]) -> None:
    if not (kind := given.get("type")):
        return
    if kind.text().lower() == "sse":
        raise kind.mistake(
            "MCP has retired the sse transport. Write `type: http` with the server's streamable "
            "HTTP address, which often ends in /mcp."
        )
    needed = _NEEDED_BY_TYPE[kind.choice(_NEEDED_BY_TYPE, shown="stdio or http")]
    if needed and needed not in given:
        raise kind.mistake(f"a server of type {kind.text()} needs a {needed}. Add one.")
