"""Holding each tool to the `concurrency` that it declares."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

import anyio

from weir.bus import Context

from .policy import Prepared
from .tool import Invocation, Tool


class Slots:
    """The semaphores of one run, by tool. A tool that declares no concurrency never waits."""

    def __init__(self) -> None:
        self._by_name: dict[str, anyio.Semaphore] = {}

    def of(self, tool: object) -> AbstractAsyncContextManager[object]:
        if not (isinstance(tool, Tool) and tool.concurrency):
            return nullcontext()
        return self._by_name.setdefault(tool.name, anyio.Semaphore(tool.concurrency))

    def inside_step(self, tool: Tool) -> Tool:
        """A copy of a read-only tool that waits for its slot only when it has work to do.

        A replay then never waits, so it can follow a journal that was made under another bound.
        Other tools wait before their step begins, or an interruption would leave them in doubt.
        """
        if not (tool.concurrency and tool.policy.effect == "read_only"):
            return tool

        async def prepare(invocation: Invocation, ctx: Context) -> Prepared:
            prepared = await tool.prepare(invocation, ctx)

            async def work(ctx: Context) -> object:
                async with self.of(tool):
                    return await prepared.work(ctx)

            return prepared._replace(work=work)

        return replace(tool, prepare=prepare, concurrency=None)
