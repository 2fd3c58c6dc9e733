"""The tool calls of one turn: their order, their limits, and what the model is shown of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

import anyio
from msgspec.structs import replace

from weir.bus import Context
from weir.bus.lowlevel import clip

from .._attachments import attached
from .._content import ToolResult, ToolUse
from .._strands.hooks import ToolHooks
from .._tools.read_artifact import excerpt, read_artifact, store
from .._tools.results import LINE_BYTES, announce, first_line
from .._tools.slots import Slots
from .._tools.tool import Tool, ToolOutcome
from .exchange import Action
from .replies import ReplyGate
from .token_feed import TokenFeed
from .toolset import Toolset

_NOT_ALONE = "Not run: a reply must be the only call of its turn. Read the results, then reply."


@dataclass(frozen=True)
class ToolCalls:
    """The tool calls of one turn, which run in order.

    Neighbouring calls run at once if they are all to actors, or all to tools with a `concurrency`.
    """

    ctx: Context
    turn: int
    uses: Sequence[ToolUse]
    toolset: Toolset
    hooks: ToolHooks
    gate: ReplyGate
    feed: TokenFeed
    veto: str | None
    """If a hook has cancelled all of the turn's calls, the reason that it gave."""
    _broken: dict[object, str] = field(default_factory=dict)
    """For each `series` of tools in which a call has failed, the name of the tool that failed."""

    async def run(self, limit: int) -> list[Action]:
        actions: list[Action] = []
        too_many = f"Only the first {limit} tool calls of a turn run."  # a hook may have added some
        extra = (replace(use, problem=use.problem or too_many) for use in self.uses[limit:])
        for kind, group in groupby(enumerate([*self.uses[:limit], *extra], 1), self._kind):
            calls = [(use, f"{self.turn}.{position}") for position, use in group]
            if kind != "in order" and len(calls) > 1:
                actions += await self._at_once(calls)
            else:
                actions += [await self._call(use, key, self.ctx) for use, key in calls]
        return actions

    def _kind(self, call: tuple[int, ToolUse]) -> Literal["in order", "actor", "concurrent"]:
        """Tools and actors never run at once, since a tool may need to see an actor's work."""
        tool = self.toolset.tools.get(call[1].name)
        if tool and tool.callee:
            return "actor"
        return "concurrent" if tool and (tool.concurrency or 1) > 1 else "in order"

    async def _at_once(self, calls: Sequence[tuple[ToolUse, str]]) -> list[Action]:
        """Run calls together. An error is raised once all have ended, so no effect is cut off."""
        actions: dict[str, Action] = {}
        errors: list[Exception] = []
        slots = Slots()

        async def call(use: ToolUse, key: str) -> None:
            tool = self.toolset.tools[use.name]
            async with slots.of(tool):
                try:
                    if tool.callee or tool.policy.effect != "read_only":
                        actions[key] = await self._call(use, key, self.ctx.branch(key))
                    else:
                        # A read-only call keeps the path that it would have if run in order, so
                        # that a journal replays with or without concurrency.
                        action = await self._call(use, key, self.ctx)
                        actions[key] = replace(action, irreversible=False)
                except Exception as error:
                    errors.append(error)

        async with anyio.create_task_group() as tasks:
            for use, key in calls:
                tasks.start_soon(call, use, key)
        if errors:
            raise errors[0]
        return [actions[key] for _, key in calls]

    async def _call(self, use: ToolUse, key: str, ctx: Context) -> Action:
        if use.name in self.toolset.replies.tools:
            problem = await self.gate.offer_call(use) if len(self.uses) == 1 else _NOT_ALONE
            return _action(problem or "Reply sent.", not problem, None, self.toolset, ctx)
        before = len(ctx.irreversible_steps)
        try:
            tool, ran, result, _, repeat_of = await self._outcome(use, key, ctx)
        except BaseException as error:
            why = str(error) if isinstance(error, Exception) else "It was cancelled."
            announce(ctx, use, key, ctx.redact(why), False)
            raise
        if tool and tool.series and not result.ok:
            self._broken.setdefault(tool.series, tool.name)
        action = _action(result.shown, result.ok, tool, self.toolset, ctx)
        action = replace(action, adds=True) if result.adds else action
        announce(ctx, ran, key, action.result, result.ok, repeat_of)
        final = tool and tool.final and result.ok and len(self.uses) == 1 and not repeat_of
        irreversible = ctx.irreversible_steps[before:]
        if tool and action.supersedes and action.stub != action.result:
            # The stub is a page's first line, which would omit an irreversible step inside the
            # call, such as a browser's commit.
            inner = (line for line in irreversible if not line.startswith(f"{tool.name} "))
            action = replace(action, stub="\nDone: ".join([action.stub, *inner]))
        if final and (problem := await self.gate.offer_result(result)):
            told = f"\nThat is done, but could not be passed on as your reply. {problem}"
            action = replace(action, result=action.result + told)
        return replace(action, irreversible=True) if irreversible else action

    async def _outcome(self, use: ToolUse, key: str, ctx: Context) -> ToolOutcome:
        tool = self.toolset.tools.get(use.name)
        final = bool(tool and tool.final)
        if problem := self.veto or use.problem or _NOT_ALONE * (final and len(self.uses) > 1):
            return ToolOutcome.refused(tool, use, problem)
        if tool and (failed := self._broken.get(tool.series)):
            why = f"Not run, because {failed} failed earlier in this turn."
            return await tool.held_back(why).attempt(use, {}, ctx, key)
        if final:
            self.feed.lend()
        return await self.hooks.call_tool(self.toolset.tools, use, ctx, key)


def action_for(
    use: ToolUse, result: ToolResult, old: Action | None, toolset: Toolset, ctx: Context
) -> Action:
    """Make the action for a result that a hook may have changed, under the tool's own cap."""
    if old and (old.result, old.ok) == (result.text, result.ok):
        return old
    action = _action(result.text, result.ok, toolset.tools.get(use.name), toolset, ctx)
    return replace(action, irreversible=old.irreversible, adds=old.adds) if old else action


def _action(whole: str, ok: bool, tool: Tool | None, toolset: Toolset, ctx: Context) -> Action:
    if not whole or whole.isspace():
        whole = "(no output)"
    max_bytes, readable = (tool or Tool).max_bytes, read_artifact.name in toolset.tools
    spills = bool(tool and tool.spill)
    if spills or (readable and max_bytes > LINE_BYTES):
        shown = excerpt(whole, max_bytes, ctx, evictable=not spills)
    else:
        shown = clip(whole, max_bytes) or "(no output)"
    stub, stored = shown, None
    if len(shown) > LINE_BYTES:
        stored = store(whole, ctx, evictable=True) if readable else None
        stub = f"{first_line(shown)} [{f'artifact {stored.id}' if stored else 'rest dropped'}]"
    files = attached(whole, ctx) if tool else ()
    stub += " [its files are no longer shown]" * bool(files)
    supersedes = tool.supersedes if tool and ok else None
    return Action(shown, ok, stub, supersedes, whole=stored, files=files)
