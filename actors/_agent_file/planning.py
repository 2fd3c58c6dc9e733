"""The `planning` key, which makes an agent a dag."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import anyio
import msgspec

from weir.bus import Context

from .._replies import as_data, as_text
from .._tools.convert import Arguments, actor_of
from .._tools.policy import Prepared
from .._tools.tool import Invocation, Tool
from .._tools.toolbox import Listing, ToolSource
from ..patterns._dag.plan import Situation
from .omissions import Omissions
from .template import Template
from .values import Value

_KEYS = (
    *("enabled", "parallel_execution", "max_steps", "max_plan_revisions", "reflect"),
    *("reflect_after_each_batch", "ref_resolution", "step_timeout_seconds"),
)


@dataclass(frozen=True)
class Planning:
    arguments: dict[str, Any]
    """The keyword arguments for `dag`."""
    step_timeout: float

    @classmethod
    def read(cls, entry: Value, omissions: Omissions) -> "Planning | None":
        """Read the `planning` key, or return `None` if it is switched off."""
        given = entry.mapping(_KEYS) if entry.is_mapping else {"enabled": entry}
        arguments = {key: e.number() for key, e in given.items() if key.startswith("max_")}
        if reflect := given.get("reflect"):
            arguments["reflect"] = reflect.choice(("batch", "end"))
        if each_batch := given.get("reflect_after_each_batch"):
            if reflect:
                raise each_batch.mistake("reflect says this too. Keep one.")
            arguments["reflect"] = "batch" if each_batch.flag() else "end"
        if "parallel_execution" in given and not given["parallel_execution"].flag():
            arguments["concurrency"] = 1
        if (timeout := given.get("step_timeout_seconds")) and timeout.number() < 0:
            raise timeout.mistake("step_timeout_seconds is below zero. For no limit, write 0.")
        if "enabled" in given and not given["enabled"].flag():
            return None
        if (refs := given.get("ref_resolution")) and refs.choice(("strict", "lenient")) != "strict":
            omissions.add(
                "ref_resolution: lenient",
                "a reference to nothing fails its step, and the planner is told. Write `strict`.",
            )
        return cls(arguments, timeout.number() if timeout else 0)

    def timed(self, target: Tool | ToolSource) -> Tool | ToolSource:
        if not self.step_timeout:
            return target
        if isinstance(target, ToolSource):
            return _TimedSource(target, self.step_timeout)
        return _timed(target, self.step_timeout)


def planners_prompt(template: Template) -> Callable[[Situation], str]:
    """Add the filled template to the planner's prompt. The fields stay, as plans refer to them."""
    return lambda now: as_text({"task": template.fill(now.input), **as_data(now)})


class _TimedSource(ToolSource):
    def __init__(self, source: ToolSource, seconds: float) -> None:
        self._source, self._seconds, self._effects = source, seconds, source._effects
        self._scopes, self._steps = source._scopes, source._steps

    async def _list(self, ctx: Context) -> Listing:
        listing = await self._source._list(ctx)
        timed = [each._replace(tool=_timed(each.tool, self._seconds)) for each in listing.tools]
        return listing._replace(tools=timed)


def _timed(tool: Tool, seconds: float) -> Tool:
    """Put a time limit inside a tool's step or crossing, so that a journal records a time-out."""

    async def prepare(call: Invocation, ctx: Context) -> Prepared:
        prepared = await tool.prepare(call, ctx)

        async def work(ctx: Context) -> object:
            if tool.callee:
                actor = actor_of(tool.callee)
                request = msgspec.Raw(Arguments(actor).as_request(call.use.input))
                return await ctx.ask(actor, request, timeout=seconds)
            with anyio.move_on_after(seconds):
                return await prepared.work(ctx)
            raise TimeoutError(f"It did not end within step_timeout_seconds={seconds:g}.")

        return prepared._replace(work=work)

    return replace(tool, prepare=prepare)
