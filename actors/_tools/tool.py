"""A tool in the one form that agents and plans call."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from weir.bus import Actor, Context, SchemaViolation
from weir.bus.lowlevel import Edge, Schema, encode

from .._content import ToolUse, printable
from .._data import MAX_BYTES
from .._limits import FATAL
from .._replies import WORDED, as_data, as_text, succeeded
from .functions import Function, Read
from .policy import EffectPolicy, PendingCall, Prepared
from .results import (
    Addition,
    Result,
    ToolFailed,
    annotate_call,
    annotate_result,
    announce_start,
    first_line,
    not_run,
    note_of,
    text_of_failure,
)

logger = logging.getLogger("weir.actors")

INTERRUPTED = "It was interrupted, and may or may not have taken effect."


class Invocation(NamedTuple):
    use: ToolUse
    strands_state: dict[str, Any]
    to_user: bool
    room: int
    """The bytes of a lazy result that are worth reading."""


class ToolOutcome(NamedTuple):
    """How a call ended. Secrets have been redacted from the text that its result shows."""

    tool: "Tool | None"
    use: ToolUse
    result: Result
    error: BaseException | None = None
    repeat_of: str = ""
    """The earlier call whose result it has, if it did not run because of its `once`."""

    @classmethod
    def refused(cls, tool: "Tool | None", use: ToolUse, why: str) -> "ToolOutcome":
        return cls(tool, use, Result.of_text(why, ok=False))


@dataclass(frozen=True)
class Tool:
    """A tool with its options, as `tool` returns it.

    You can read its `name`, `description` and `schema`. If it was made from a function, calling it
    calls that function with no check, pin or approval, as a unit test needs. Do not construct one
    yourself. Its other attributes are Weir's own, and may change.
    """

    name: str
    """The name that a model calls it by."""
    description: str
    """What a model is told that it does."""
    schema: dict[str, Any]
    """The JSON Schema of the arguments that a model gives."""
    prepare: Callable[[Invocation, Context], Awaitable[Prepared]]
    """It checks a call's arguments, and returns the work to do."""
    returns: Any = str
    pins: Mapping[str, Any] = field(default_factory=dict)
    callee: Actor[Any, Any] | Edge | None = None
    function: Function | None = None
    present: Callable[[object, Context], str] | None = None
    policy: EffectPolicy = field(default_factory=EffectPolicy)
    supersedes: str | None = None
    max_bytes: int = 16_000
    spill: bool = False
    final: bool = False
    concurrency: int | None = None
    needs_strands_agent: bool = False
    arguments: Schema[Any] | None = None
    """The type that `schema` describes, unless the tool came with only a JSON Schema."""
    title: str = ""
    """Its original name, if that has non-ASCII letters which `name` has lost."""
    code: object = None
    """Identifies its definition, so that two different tools of one name share no `once` keys."""
    scopes: tuple[str, ...] = ()
    """The scopes whose records its own code uses."""
    series: object = None
    """A key shared by tools whose calls build on each other, such as a browser's.

    Once one call fails, the later calls of that turn to tools with the same key do not run.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, with no check, pin or approval."""
        if self.function is None:
            raise TypeError(f"The tool {self.name} is not made from a function.")
        return self.function.plain(*args, **kwargs)

    async def attempt(
        self, use: ToolUse, state: dict[str, Any], ctx: Context, key: str
    ) -> ToolOutcome:
        """Run a call as the step `tool KEY`. Only an error that no model could mend is raised."""
        first_calls: list[str] = []
        try:
            result = Result.from_kept(await self._invoke(use, state, ctx, key, first_calls.append))
        except FATAL:
            raise
        except (Exception, SystemExit) as error:  # a tool that wraps a command line may exit
            if logger.isEnabledFor(logging.INFO):
                trace = ctx.redact(traceback.format_exc())
                logger.info("%s failed at %s\n%s", self.name, ctx.path, trace)
            return ToolOutcome(self, use, Result.of_text(text_of_failure(error, ctx), False), error)
        shown, first = result.shown, "".join(first_calls)
        if first:
            shown = f"{not_run(first)}\nIts result was: {shown}"
        return ToolOutcome(self, use, result._replace(shown=ctx.redact(shown)), None, first)

    def held_back(self, why: str) -> "Tool":
        """A copy whose calls fail with `why` instead of running.

        They fail inside their steps, so that a journal in which such a call did run still replays.
        """

        async def fail(_: Context) -> None:
            raise ToolFailed(why)

        async def prepare(call: Invocation, ctx: Context) -> Prepared:
            return (await self.prepare(call, ctx))._replace(work=fail, trusted={})

        return replace(self, prepare=prepare, policy=EffectPolicy("read_only"))

    async def _invoke(
        self,
        use: ToolUse,
        state: dict[str, Any],
        ctx: Context,
        key: str,
        on_repeat: Callable[[str], object],
    ) -> object:
        room = max(self.max_bytes, MAX_BYTES if self.spill or self.final else 0)
        prepare = partial(self.prepare, Invocation(use, state, self.final, room), ctx)
        name, span_name = f"tool {key}", f"execute_tool {self.name}"
        try:
            call = PendingCall(prepare, await prepare(), ctx)
        except SchemaViolation as refusal:
            with ctx.span(name, span_name) as inside:  # so that the trace shows it
                self._note(inside, use, f"It failed: {text_of_failure(refusal, ctx)}", False)
                raise
        terms = self.policy.terms(self.name, call, self._keep)

        started = partial(announce_start, ctx, use, key)

        async def work(ctx: Context) -> object:
            # The start is announced only here, once the secrets among the arguments are known.
            started()
            text = INTERRUPTED
            try:
                kept = self._keep(await call.prepared.work(ctx), ctx)
                text = Result.from_kept(kept).shown
                return kept
            except (Exception, SystemExit) as error:
                text = f"It failed: {text_of_failure(error, ctx)}"
                self._note_untrusted(text, ctx)
                raise
            finally:
                self._note(ctx, use, text, terms["effect"] == "irreversible")

        def replayed(kept: object, ctx: Context) -> None:
            self._note(ctx, use, Result.from_kept(kept).shown, False)

        if self.callee and terms["effect"] is None:  # the actor's own steps say what it does
            with ctx.span(name, span_name) as inside:
                if terms["approval"] or terms["trusted"]:
                    await inside.step("approval", _nothing, **{**terms, "effect": "read_only"})
                return await work(inside)
        kept = await ctx.step(
            name,
            work,
            **terms,
            returns=Any,
            on_replay=replayed,
            on_offline=partial(annotate_call, use=use),
            on_repeat=on_repeat,
            span_name=span_name,
        )
        self._note_untrusted("", ctx)  # the result may be that of an earlier call
        return kept

    def _note_untrusted(self, text: str, ctx: Context) -> None:
        if self.policy.reads_untrusted(self.function):
            ctx.note_read(self.name, untrusted=text)

    def _keep(self, value: object, ctx: Context) -> object:
        kept = self._as_kept(value, ctx)
        result = Result.from_kept(kept)
        if result.ok and not self.callee:  # an actor's reply may be a model's words
            live = value.value if isinstance(value, Read) else value
            self.policy.note_result(self.name, self.function, live, result.data, ctx)
        else:
            self._note_untrusted(result.words, ctx)
        return kept

    def _as_kept(self, value: object, ctx: Context) -> object:
        """Convert a result to plain data, which a journal can hold and a person can supply."""
        if isinstance(value, Result):
            return value.kept()
        if isinstance(value, Addition):
            return Result(text := printable(f"{value}"), True, text, "str", adds=True).kept()
        if isinstance(value, str):
            return printable(value)
        if isinstance(value, Read):
            data, value = ctx.hide_pins(value.data), value.value
        else:
            data = as_data(value := ctx.hide_pins(value))
        words = printable(as_text(value)) if isinstance(value, WORDED) else encode(data).decode()
        shown = printable(self.present(value, ctx)) if self.present else ""
        return Result(words, succeeded(value), data, type(value).__name__, shown).kept()

    def _note(self, ctx: Context, use: ToolUse, text: str, irreversible: bool) -> None:
        if irreversible:
            arguments = ctx.redact(as_text(use.input))
            ctx.describe(note_of(self.name, arguments, first_line(ctx.redact(text))))
        if ctx.recording:
            annotate_call(ctx, use)
            annotate_result(ctx, ctx.redact(text), self.max_bytes, self.spill)


async def _nothing(ctx: Context) -> None:
    pass
