"""One visit to a node: its attempts, and what becomes of a failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio

from weir.bus import Context, WeirError
from weir.bus.lowlevel import clip

from ..._limits import FATAL
from ..._replies import GiveUp, as_request
from ..._tools.slots import Slots
from .._jobs import open_jobs
from .failures import is_worth_retrying, pause_after
from .nodes import Vertex
from .sizes import FAILURE_BYTES, explained

_NO_TIME = 1e-9
_ITEM_BYTES = 200


@dataclass
class _Ask:
    """A node's request, or one item of its list. `error` is set while it awaits a retry."""

    ctx: Context
    request: Any
    subject: str
    output: object = None
    error: WeirError | None = None


@dataclass
class Visit:
    """One run of a node, with its retries.

    `seconds_left` gives the time until the graph's deadline, which pauses while a person is asked.
    """

    vertex: Vertex
    ctx: Context
    seconds_left: Callable[[], float]
    slots: Slots
    to_user: bool
    _attempt: int = field(default=0, init=False)

    async def run(self, request: Any) -> object:
        name, each = self.vertex.name, self.vertex.node.each
        if each:  # branches are made here, in order, so that their paths do not depend on timing
            asks = [
                _Ask(self.ctx.branch(str(i)), item, f"{name}, for item {i + 1} of {len(request)}")
                for i, item in enumerate(request)
            ]
        else:
            asks = [_Ask(self.ctx, request, name)]
        await self._round(asks)
        while failed := [ask for ask in asks if ask.error]:  # `_ask` bounds the attempts
            if await self.ctx.step(f"retry {name}", self._pause, effect="read_only"):
                await self._round(failed)
            else:
                for ask in failed:
                    assert ask.error
                    self._give_up(ask, ask.error)
        return [ask.output for ask in asks] if each else asks[0].output

    async def _round(self, asks: Sequence[_Ask]) -> None:
        """Make one attempt at each of `asks`.

        They share the node's timeout, unless `retries` or `may_fail` lets each fail by itself.
        """
        node = self.vertex.node
        self._attempt += 1
        spare = self._time_to_spare()

        async def work(remaining: Iterator[_Ask]) -> None:
            for ask in remaining:
                async with self.slots.of(node.target):
                    alone = node.retries or node.may_fail
                    kept_back = self._time_to_spare() if alone else spare
                    await self._ask(ask, max(self.seconds_left() - kept_back, _NO_TIME))

        if not node.each:
            await work(iter(asks))
            return
        async with open_jobs() as jobs:
            worker = partial(work, iter(asks))
            for _ in range(min(node.concurrency, len(asks))):
                jobs.start(worker)
            while jobs.running:
                await jobs.next()

    def _time_to_spare(self) -> float:
        """The seconds that the graph would have left if the node used its whole timeout."""
        timeout = self.vertex.node.timeout
        return max(self.seconds_left() - timeout, 0) if timeout else 0

    async def _ask(self, ask: _Ask, timeout: float) -> None:
        vertex, ask.error = self.vertex, None
        # A span of its own separates this attempt's irreversible steps from those of other nodes. A
        # node with neither option gets no span, so that its paths match those in stored journals.
        guarded = vertex.retries or vertex.node.may_fail
        ctx = ask.ctx
        try:
            with ctx.span(f"attempt {vertex.name}") if guarded else nullcontext(ctx) as ctx:
                ask.output = await ctx.ask(
                    vertex.actor, ask.request, timeout=timeout, to_user=self.to_user
                )
        except FATAL:
            raise
        except WeirError as error:
            # An effect may be in doubt, so the error must not be retried or turned into `GiveUp`.
            if guarded and ctx.irreversible_steps:
                raise
            if self._attempt <= vertex.retries and is_worth_retrying(error):
                ask.error = error
            else:
                self._give_up(ask, explained(error, vertex, ask.request, ctx))

    def _give_up(self, ask: _Ask, error: WeirError) -> None:
        if not self.vertex.node.may_fail:
            raise error from None
        subject, redact = ask.subject, self.ctx.redact
        if self.vertex.node.each:
            item = redact(as_request(self.ctx.hide_pins(ask.request)))
            subject += f" ({clip(item, _ITEM_BYTES)}),"
        attempts = f" after {self._attempt} attempts" if self._attempt > 1 else ""
        reason = clip(redact(f"{subject} failed{attempts}: {error}"), FAILURE_BYTES)
        ask.output, ask.error = GiveUp(reason), None

    async def _pause(self, ctx: Context) -> bool:
        """Whether there is time to try again. It is a step, so that a replay decides the same."""
        if (pause := pause_after(self._attempt)) >= self.seconds_left():
            return False
        await anyio.sleep(pause)
        return True
