"""What the tool names of Claude Code, Copilot and agent_framework stand for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from .values import Value

READERS = ("search", "read_file", "list_files")
EVERYTHING = "*"
DISALLOWED = "the file itself disallows that, or a part of it."

# Other programs' names for each "power", which is one of Weir's tools that read files, a kind of
# grant, `agents` or `skills`.
_NAMES = {
    "read_file": """read_file read readfile read/readfile notebookread view codebase
        search/codebase""",
    "search": """search grep textsearch search/textsearch usages search/usages codebase
        search/codebase""",
    "list_files": """list_files glob ls filesearch search/filesearch listdirectory
        search/listdirectory findtestfiles codebase search/codebase""",
    "edit": """edit_file edit write multiedit notebookedit editfiles createfile edit/*
        edit/editfiles edit/createfile edit/createdirectory""",
    "run": """run_command bash powershell shell execute execute/* runcommands runinterminal
        runtasks runtests terminalcommand execute/runinterminal execute/runtask
        execute/runtests execute/createandruntask runcommands/runinterminal""",
    "web": "web web/* webfetch web_fetch fetch web/fetch browser",
    "agents": "agent task custom-agent runsubagent agent/runsubagent",
    "skills": "skill",
}
# Copilot's own sets of tools, whose names look like those of servers.
_TOOL_SETS = ("agent", "edit", "execute", "read", "runcommands", "search", "vscode", "web")
_SCOPED = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
_OF_A_SERVER = re.compile(r"mcp__(.+?)(?:__(.+))?|([^/]+)/(.+)")


@dataclass(frozen=True)
class Wish:
    """One entry in a list of tools, such as `Read`, `Bash(git *)` or `github/get_issue`."""

    written: str
    powers: tuple[str, ...] = ()
    scope: str | None = None
    """What it is narrowed to: the text in its brackets, or one tool of its `server`."""
    server: str | None = None

    @classmethod
    def of(cls, written: str) -> "Wish":
        scoped = _SCOPED.fullmatch(written)
        name, scope = scoped.groups() if scoped else (written, EVERYTHING)
        powers = tuple(power for power, names in _NAMES.items() if name.lower() in names.split())
        if powers or scoped:
            return cls(written, powers, _narrower(scope))
        match = _OF_A_SERVER.fullmatch(name)
        if match and (server := match[1] or match[3]).lower() not in _TOOL_SETS:
            return cls(written, scope=_narrower(match[2] or match[4]), server=server)
        return cls(written)

    def covers(self, text: str) -> bool:
        """Whether its scope covers `text`. `git *` and `git:*` both cover any git command."""
        patterns = (re.sub(r":\*$", " *", each.strip()) for each in (self.scope or "*").split(","))
        return any(fnmatchcase(text, each) or fnmatchcase(f"{text} ", each) for each in patterns)


def listed_in(tools: Value) -> Iterator[Value]:
    """The names under `tools`. agent_framework also takes a mapping, or items with a `name`."""
    for entry in tools.mapping().values() if tools.is_mapping else tools.items():
        _refuse_marks(entry)
    if tools.is_mapping:
        yield from (e.reading(name) for name, e in tools.mapping().items() if not _is_off(e))
        return
    for item in tools.items():
        if item.is_mapping and "name" not in item.mapping():
            raise item.mistake("write a tool of your own as module:function, with no space.")
        yield item.mapping()["name"] if item.is_mapping else item


def denied_in(given: Mapping[str, Value]) -> list[Wish]:
    """What a file forbids itself. No grant overrides it."""
    listed, tools, mode = map(given.get, ("disallowedTools", "tools", "permissionMode"))
    names = [item.text() for item in listed.items()] if listed else []
    if tools and tools.is_mapping:
        names += [name for name, entry in tools.mapping().items() if _is_off(entry)]
    if mode and mode.text() == "plan":
        names += ["Edit", "Bash"]
    return [_as_a_denial(Wish.of(name)) for name in names]


def _refuse_marks(entry: Value) -> None:
    """Refuse a trust mark beside a tool's name, where it would be ignored and guard nothing."""
    for key, value in entry.mapping().items() if entry.is_mapping else ():
        if key in ("trusted", "untrusted"):
            raise value.mistake(
                f"{key} has no effect under tools. Mark a Python tool with @tool({key}=...), and "
                "a server's tool in that server's `options`."
            )


def _as_a_denial(wish: Wish) -> Wish:
    if wish.written == EVERYTHING:
        return Wish(EVERYTHING, tuple(_NAMES), server=EVERYTHING)
    # A search would show the lines of a file that must not be read.
    return replace(wish, powers=READERS) if "read_file" in wish.powers and wish.scope else wish


def _is_off(entry: Value) -> bool:
    return entry.is_text and entry.plain() is False


def _narrower(scope: str | None) -> str | None:
    return None if scope in (None, EVERYTHING) else scope
