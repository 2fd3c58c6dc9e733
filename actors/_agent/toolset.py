"""What one model is offered: its tools, its ways to reply, and their specs."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from weir.bus import Context

from .._content import ChatMessage, Part, Prose, ToolUse, cached, chars_of, checksum_of
from .._models.habits import json_object, understood
from .._replies import tag_of
from .._tools.read_artifact import read_artifact
from .._tools.schemas import tool_schema, tool_spec
from .._tools.tool import Tool
from .._tools.toolbox import OpenToolbox, require_distinct
from .defaults import may_make_defaults, with_made_defaults
from .replies import Replies


class Toolset:
    """The tools and the reply tools of one agent, with the specs that its model is sent.

    Tools that a server has `withdrawn` are not offered, but a replay can still call them.
    """

    def __init__(
        self,
        owner: str,
        tools: Sequence[Tool],
        replies: Replies,
        withdrawn: frozenset[str] = frozenset(),
    ) -> None:
        if any(t.spill for t in tools) and all(t.name != read_artifact.name for t in tools):
            tools = [*tools, read_artifact]
        self._owner, self.replies, self.withdrawn = owner, replies, withdrawn
        self.tools = {t.name: t for t in tools}
        offered = (t for t in tools if t.name not in withdrawn)
        self.specs = [tool_spec(t.name, t.description, t.schema) for t in offered]
        for name, reply in replies.tools.items():
            schema = tool_schema(reply)
            meaning = f"End your work with this reply. {schema.pop('description', '')}"
            self.specs.append(tool_spec(name, meaning.strip(), schema))
        require_distinct(owner, (spec["name"] for spec in self.specs))
        self.spec_chars = chars_of(self.specs) if self.specs else 0
        self.spec_checksum = checksum_of(self.specs)
        self._schemas = {spec["name"]: spec["inputSchema"]["json"] for spec in self.specs}
        takes = {t.name: t.arguments for t in tools if t.arguments} | dict(replies.tools)
        self._with_factories = {
            name: schema
            for name, schema in takes.items()
            if may_make_defaults(self._schemas.get(name, {}))
        }

    @cached
    def with_reader(self) -> "Toolset":
        return self.with_tool(read_artifact)

    def with_tool(self, tool: Tool) -> "Toolset":
        return self if tool.name in self.tools else self.with_tools([*self.tools.values(), tool])

    def with_tools(self, tools: Sequence[Tool]) -> "Toolset":
        return Toolset(self._owner, tools, self.replies, self.withdrawn)

    def after(self, before: OpenToolbox, now: OpenToolbox) -> "Toolset":
        """Apply the changes between two listings, keeping what hooks have added or removed."""
        old, new = ({tool.name: tool for tool in box.tools} for box in (before, now))
        changed = {
            name: tool
            for name, tool in new.items()
            if name not in old or (name in self.tools and tool != old[name])
        }
        withdrawn = now.withdrawn | (self.withdrawn | old.keys()) - new.keys()
        return Toolset(self._owner, [*(self.tools | changed).values()], self.replies, withdrawn)

    @cached
    def rules(self) -> str:
        """Instructions that warn the model which results are replaced by later ones."""
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for tool in self.tools.values():
            if tool.supersedes and not tool.series:
                groups[tool.supersedes].append(tool.name)
        return " ".join(
            f"Each result of {', '.join(names)} cuts the previous one to its first line, so "
            "write down what you will need."
            for names in groups.values()
        )

    def has_exactly(self, tools: Sequence[Tool]) -> bool:
        same = (self.tools.get(tool.name) is tool for tool in tools)
        return len(tools) == len(self.tools) and all(same)

    def understand(self, message: ChatMessage, ctx: Context) -> ChatMessage:
        """Store beside each call, or typed reply in prose, its JSON with known habits undone."""
        if message.uses:
            return message.with_parts(self._call(part, ctx) for part in message.parts)
        if self.replies.only_typed and len(answer := message.answer) == 1:
            return message.with_parts(
                self._reply(answer[0], ctx) if p is answer[0] else p for p in message.parts
            )
        return message

    def _call(self, part: Part, ctx: Context) -> Part:
        if not (isinstance(part, ToolUse) and part.name in self._schemas):
            return part
        meant = self._meaning(part.name, part.arguments, ctx)
        return part if meant == part.arguments else replace(part, understood=meant)

    def _reply(self, prose: Prose, ctx: Context) -> Prose:
        with suppress(ValueError):
            meant = json_object(prose.text)
            for name, schema in self.replies.tools.items():
                tag = tag_of(schema.classes[0])
                if len(self.replies.tools) == 1 or (tag and tag.items() <= meant.items()):
                    meant = self._meaning(name, meant, ctx)
            return replace(prose, understood=msgspec.json.encode(meant).decode())
        return prose

    def _meaning(self, name: str, written: dict[str, Any], ctx: Context) -> dict[str, Any]:
        meant: dict[str, Any] = understood(written, self._schemas[name])
        schema = self._with_factories.get(name)
        return with_made_defaults(meant, schema, ctx) if schema else meant
