"""What an agent file equips its agent with: tools, servers and a browser."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from .._tools.convert import tool
from .._tools.read_artifact import read_artifact
from .._tools.tool import Tool
from .._tools.toolbox import ToolSource
from ..toolkit._files import Workspace
from .browser import browser_of
from .code import load_object
from .foreign_tools import ForeignTools
from .grants import Grants
from .omissions import Omissions
from .servers import Servers
from .values import Value, near_miss
from .vocabulary import READERS, Wish, denied_in, listed_in

_BUILT_IN = (*READERS, "edit_file", "run_command", "read_artifact")


class Equipment:
    """A file's tools. Weir's own names are trusted like code. Other programs' need a grant."""

    def __init__(
        self, given: Mapping[str, Value], root: Path, omissions: Omissions, *, inherits: bool
    ) -> None:
        self._given, self._root, self._omissions = given, root, omissions
        self._inherits = inherits
        self._own: dict[str, Value] = {}
        self.wishes: list[Wish] = []
        self.denied = denied_in(given)
        for entry in listed_in(given["tools"]) if "tools" in given else ():
            self._sort(entry)
        # Copilot's `search` also finds files by name. It is taken for Copilot's, and not Weir's,
        # only if the file also uses other programs' names for tools.
        if self.wishes and "search" in self._own and given["tools"].path.match("*.agent.md"):
            self.wishes.append(Wish.of("search/fileSearch"))

    def _sort(self, entry: Value) -> None:
        wish = Wish.of(name := entry.text())
        if name in _BUILT_IN or (":" in name and "(" not in name and not wish.server):
            if self._own.setdefault(name, entry) is not entry:
                raise entry.mistake(f"{name} is listed twice. Keep one.")
        elif not (wish.powers or wish.server or "/" in name) and (meant := _slip_for(name)):
            raise entry.mistake(
                f"{name!r} is not a built-in tool. Did you mean {meant!r}? "
                "A tool of your own is written module:function."
            )
        else:
            self.wishes.append(wish)

    def tools(self, grants: Grants) -> list[Tool | ToolSource]:
        servers = Servers(self._root, self.wishes, self.denied, self._omissions)
        entries = servers.entries(self._given["mcp"]) if "mcp" in self._given else {}
        own = list(self._own_tools(servers, entries))
        wishes = None if self._inherits else self.wishes
        foreign = ForeignTools(wishes, self.denied, self._given, grants, self._omissions)
        granted = foreign.tools(self._root, servers, entries.keys())
        names = {each.name for each in own if isinstance(each, Tool)}
        return own + [t for t in granted if not (isinstance(t, Tool) and t.name in names)]

    def _own_tools(
        self, servers: Servers, entries: Mapping[str, Value]
    ) -> Iterator[Tool | ToolSource]:
        given = self._given
        for name, entry in self._own.items():
            powers = set(Wish.of(name).powers)
            if any(name == wish.written or powers & {*wish.powers} for wish in self.denied):
                raise entry.mistake(f"{name} is listed, and the file also disallows it. Keep one.")
            with entry.blamed():
                yield self._tool(name, entry)
        for key in ("commands", "command_timeout"):
            if key in given and "run_command" not in self._own:
                raise given[key].mistake(f"{key} is for run_command. Add that to tools.")
        yield from filter(None, (servers.server(name, entry) for name, entry in entries.items()))
        if "browser" in given:
            yield browser_of(given["browser"], self._root)

    def _tool(self, name: str, entry: Value) -> Tool | ToolSource:
        if ":" in name:
            found = load_object(entry)
            return found if isinstance(found, ToolSource) else tool(found)
        if name == "run_command":
            return self._run_command(entry)
        return read_artifact if name == "read_artifact" else getattr(Workspace(self._root), name)

    def _run_command(self, entry: Value) -> Tool:
        commands, timeout = self._given.get("commands"), self._given.get("command_timeout")
        if not commands:
            raise entry.mistake(
                "run_command needs its list. Add one, as in `commands: [pytest -q]`."
            )
        if not commands.is_list and ", " in commands.text():
            raise commands.mistake("a command can hold a comma. Put each on a `- ` line.")
        options = {"timeout": timeout.number()} if timeout else {}
        with commands.blamed():
            listed = [command.text() for command in commands.items(commas=False)]
            return Workspace(self._root).run_command(listed, **options)


def _slip_for(name: str) -> str | None:
    """The built-in tool that `name` misspells. A longer name, like `websearch`, is another tool."""
    meant = near_miss(name, _BUILT_IN)
    return meant if meant and abs(len(meant) - len(name)) <= 1 else None
