"""Tools that a file names in another program's words, as far as the user has allowed them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .._tools.tool import Tool
from .._tools.toolbox import ToolSource
from ..toolkit._browser.browser import WebBrowser
from ..toolkit._files import Workspace
from .grants import FORMS, Grants
from .omissions import Omissions
from .servers import Servers
from .values import Value
from .vocabulary import DISALLOWED, EVERYTHING, READERS, Wish

_RISKS = {"edit": "can change files", "run": "can run commands", "web": "can reach the network"}
_NO_SUCH_TOOL = "Weir has no such tool. Give your own as module:function, or a server under `mcp`."
_NOT_ENFORCED = "the limit in brackets cannot be enforced. Remove it, or narrow the `root`."
_NEEDS_KEY = {
    "agents": "name the agents that it can call, under `subagents`.",
    "skills": "name the skills that it can use, under `skills`.",
}


class ForeignTools:
    """`wishes` is `None` for a file that lists no tools and means all of them by that."""

    def __init__(
        self,
        wishes: Sequence[Wish] | None,
        denied: Sequence[Wish],
        given: Mapping[str, Value],
        grants: Grants,
        omissions: Omissions,
    ) -> None:
        self._denied, self._given, self._grants, self._omissions = denied, given, grants, omissions
        self._inherits = wishes is None
        self._wishes = [wish for wish in wishes or () if wish.written != EVERYTHING]
        self._wants_all = wishes is None or len(self._wishes) < len(wishes)

    def tools(self, root: Path, servers: Servers, own: Collection[str]) -> list[Tool | ToolSource]:
        """The allowed tools. `own` names the servers under the key `mcp`, which need no grant."""
        declared = self._declared_servers()
        # Copilot takes a server's bare name for all of its tools.
        known = {*declared, *own, *self._grants.of("mcp")}
        self._wishes = [
            replace(wish, server=wish.written) if wish.written in known else wish
            for wish in self._wishes
        ]
        tools: list[Tool | ToolSource] = [*self._file_tools(root), *self._commands(root)]
        tools += [*self._browser(), *self._servers(servers, declared, own)]
        for wish in self._wishes:
            self._report_if_unknown(wish)
        if self._inherits:
            self._report_inherited()
        if (mode := self._given.get("permissionMode")) and mode.text() != "plan":
            self._omissions.add(mode.key, "only you can allow a tool. It then runs without asking.")
        return tools

    def _report_if_unknown(self, wish: Wish) -> None:
        match wish.powers:
            case () if not wish.server:
                self._omissions.add(wish.written, _NO_SUCH_TOOL)
            case ("agents",) if not (wish.scope or self._given.keys() & {"agents", "subagents"}):
                self._omissions.add(wish.written, _NEEDS_KEY["agents"])
            case ("skills",) if "skills" not in self._given:
                self._omissions.add(wish.written, _NEEDS_KEY["skills"])

    def _report_inherited(self) -> None:
        kinds = [kind for kind in ("read", *_RISKS) if not self._grants.of(kind)]
        if forms := ", ".join(f"`{FORMS[kind]}`" for kind in kinds):
            reason = (
                f"it lists none, which elsewhere means all. List them, or allow any of {forms}."
            )
            self._omissions.withhold("tools", reason)

    def _asking(self, power: str, *, scopes: bool = False) -> list[Wish]:
        """The entries that ask for `power` and that the file does not itself disallow.

        `scopes` says whether a limit in brackets, as in `Bash(git *)`, can be enforced for this
        power. If it cannot, an entry that has one is left out.
        """
        forbidden = any(power in w.powers and not (scopes and w.scope) for w in self._denied)
        asking = [Wish(EVERYTHING, (power,))] if self._wants_all and not forbidden else []
        for wish in (wish for wish in self._wishes if power in wish.powers):
            if forbidden:
                self._omissions.add(wish.written, DISALLOWED)
            elif wish.scope and not scopes:
                self._omissions.add(wish.written, _NOT_ENFORCED)
            else:
                asking.append(wish)
        return asking

    def _granted(self, power: str, asking: Sequence[Wish], allowed: Sequence[str]) -> list[str]:
        """Those of the user's grants that the file asks for."""
        granted = [each for each in allowed if any(wish.covers(each) for wish in asking)]
        self._grants.use(power, granted)
        for wish in () if self._inherits else asking:
            if not any(map(wish.covers, granted)):
                self._omissions.withhold(wish.written, f"{_RISKS[power]}. Allow `{FORMS[power]}`.")
        return granted

    def _file_tools(self, root: Path) -> Iterator[Tool]:
        edits = self._granted("edit", self._asking("edit"), self._grants.of("edit"))
        # A file with no list may be in Weir's format, where that means no tools, so it needs a
        # grant even to read.
        reads = not self._inherits or self._grants.of("read")
        names = [name for name in READERS if self._asking(name) and reads]
        if names:
            self._grants.use("read", [""])
        if edits:  # edit_file refuses a file that has not been read
            may_read = not any("read_file" in wish.powers for wish in self._denied)
            names += ["read_file"] * may_read + ["edit_file"]
        for name in dict.fromkeys(names):
            yield getattr(Workspace(root), name)

    def _commands(self, root: Path) -> Iterator[Tool]:
        if "commands" in self._given:  # it has a run_command of its own
            return
        denied = [wish for wish in self._denied if "run" in wish.powers]
        allowed = [c for c in self._grants.of("run") if not any(w.covers(c) for w in denied)]
        if commands := self._granted("run", self._asking("run", scopes=True), allowed):
            yield Workspace(root).run_command(commands)

    def _browser(self) -> Iterator[ToolSource]:
        if "browser" in self._given:  # it has one of its own
            return
        if origins := self._granted("web", self._asking("web"), self._grants.of("web")):
            yield WebBrowser(origins)

    def _declared_servers(self) -> dict[str, Value | None]:
        """Claude's list can hold a server's entry, or only its name."""
        if not (entry := self._given.get("mcp-servers")):
            return {}
        declared: dict[str, Value | None] = {}
        for item in [entry] if entry.is_mapping else entry.items():
            declared |= item.mapping() if item.is_mapping else {item.text(): None}
        return declared

    def _servers(
        self, servers: Servers, declared: Mapping[str, Value | None], own: Collection[str]
    ) -> Iterator[ToolSource]:
        allowed = self._grants.of("mcp")
        named = [*declared, *(wish.server for wish in self._wishes if wish.server)]
        for name in dict.fromkeys(named + allowed * self._wants_all):
            if name in own:
                continue
            if name not in allowed:
                self._omissions.withhold(name, "an MCP server. Allow `mcp:SERVER`, by this name.")
            elif entry := declared.get(name) or servers.of_the_project(name):
                self._grants.use("mcp", [name])
                yield from filter(None, [servers.server(name, entry, foreign=True)])
            elif name in named:
                self._omissions.add(name, "no such server is declared. Add it to .mcp.json.")
