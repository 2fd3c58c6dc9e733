"""The one Model that Strands ever sees. It owns the view, limits, budget, checks and retries."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from opentelemetry import context as otel
from opentelemetry.trace import SpanKind
from strands.models import Model
from strands.types.content import Messages
from strands.types.streaming import StreamEvent
from strands.types.tools import ToolSpec

from weir.bus import ConfigError, Context, WeirError, clip

from . import _failures, _response, _tracing
from ._events import ModelCall, StopReason
from ._response import CutStream, Response, printable
from ._run import Run
from ._transcript import size_of

MAX_OVERFLOWS = 4
CHARS_PER_TOKEN = 3
RESERVED_OUTPUT_TOKENS = 1_000

_STOPS: dict[str, tuple[StopReason, str]] = {
    "max_tokens": ("max_tokens", "Its output was cut off. Raise the model's output limit."),
    "refusal": ("refusal", "The model declined the task."),
    "content_filtered": ("content_filtered", "The provider's filter stopped the output."),
    "guardrail_intervened": ("guardrail_intervened", "A guardrail stopped the output."),
    "model_context_window_exceeded": (
        "context_overflow",
        "Its output filled the context window. Lower context_chars.",
    ),
}
_FINISHED = ("end_turn", "tool_use", "stop_sequence")


class BareModel(Model):
    """A Strands model that only streams, and keeps no conversation on a server."""

    model_id = ""
    stateful = False  # Strands would work it out anew many times in each turn

    def get_config(self) -> dict[str, Any]:
        return {"model_id": self.model_id}

    def update_config(self, **model_config: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has nothing to configure.")

    def structured_output(self, *args: Any, **kwargs: Any) -> AsyncGenerator[dict[str, Any], None]:
        raise NotImplementedError(f"{type(self).__name__} gives typed output through tools.")


class ModelSeam(BareModel):
    def __init__(self, run: Run) -> None:
        self.model_id = run.casting.name
        self._run = run

    async def count_tokens(self, *args: Any, **kwargs: Any) -> int:
        return 0  # Strands' history is not what gets sent, so counting it is wasted work

    async def stream(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[StreamEvent]:
        run = self._run
        token = otel.attach(run.trace)
        try:
            run.response = await self._take_turn(tool_specs, system_prompt)
        except Exception as error:
            run.response = Response()
            run.fail(error)
        finally:
            otel.detach(token)
        for chunk in run.response.chunks():
            yield chunk

    async def _take_turn(self, specs: list[ToolSpec] | None, instructions: str | None) -> Response:
        run, limits = self._run, self._run.limits
        if run.turns >= limits.max_turns:
            remedy = "Raise the limit or split the task."
            raise run.stopped("turn_limit", f"It used max_turns={limits.max_turns}. {remedy}")
        run.turns += 1
        run.retract()
        response = await run.ctx.step(
            "model",
            partial(self._call_with_retries, specs, instructions),
            effect="read_only",
            span_name=f"chat {run.casting.name}",
            span_kind=SpanKind.CLIENT,
        )
        if response.stop not in _FINISHED:
            unknown = ("model_error", f"The model gave the stop reason {response.stop[:40]!r}.")
            raise run.stopped(*_STOPS.get(response.stop, unknown))  # type: ignore[arg-type]
        if response.requests:
            run.retract()
        self._vet(response)
        return response

    async def _call_with_retries(
        self, specs: list[ToolSpec] | None, instructions: str | None, ctx: Context
    ) -> Response:
        run, limits = self._run, self._run.limits
        attempts = overflows = 0
        messages = run.transcript.view(run.context_budget)
        while True:
            size = size_of(messages)
            if size > limits.context_chars:
                raise run.stopped(
                    "context_overflow",
                    f"The task and what must be kept take {size:,} characters, over "
                    f"context_chars={limits.context_chars}. Shorten the task or raise the limit.",
                )
            if ctx.recording:
                self._note_request(ctx, messages, size, instructions)
            try:
                return await self._call(
                    messages, size, specs, instructions, attempts + overflows + 1, ctx
                )
            except WeirError:
                raise
            except Exception as error:
                failure = _failures.classify(error)
                cause = clip(printable(f"{type(error).__name__}: {error}"), 300)
                reason: StopReason = "cut_stream" if isinstance(error, CutStream) else "model_error"
            run.retract()
            if failure.kind == "overflow":
                overflows += 1
                known_to_fit = run.largest_accepted if run.largest_accepted < size else 0
                run.context_budget = max(size // 2, known_to_fit)
                messages = run.transcript.view(run.context_budget)
                if overflows > MAX_OVERFLOWS or size_of(messages) >= size:
                    raise run.stopped(
                        "context_overflow",
                        f"{run.casting.name} cannot take even {size:,} characters of messages. "
                        "Use a larger context window, a shorter task or fewer tools.",
                    )
                continue
            attempts += 1
            wait = failure.wait(attempts, limits.backoff)
            too_long = (failure.retry_after or 0) > _failures.MAX_WAIT_S or wait > ctx.seconds_left
            if failure.retry_after and run.casting.throttle:
                run.casting.throttle._pause(min(failure.retry_after, _failures.MAX_WAIT_S))
            if failure.kind == "permanent" or attempts >= limits.max_attempts or too_long:
                tries = f"{attempts} attempts" if attempts > 1 else "1 attempt"
                raise run.stopped(
                    reason, f"{failure.remedy}: {run.casting.name} failed after {tries}. {cause}"
                )
            await anyio.sleep(wait)

    async def _call(
        self,
        messages: Messages,
        size: int,
        specs: list[ToolSpec] | None,
        instructions: str | None,
        attempt: int,
        ctx: Context,
    ) -> Response:
        run, casting, price = self._run, self._run.casting, self._run.casting.price
        sizes = (size, len(instructions or ""), size_of(specs) if specs else 0)
        estimate = sum(sizes) // CHARS_PER_TOKEN
        if run.tokens + estimate > run.limits.max_tokens:
            raise run.stopped(
                "token_limit",
                f"It has used {run.tokens:,} tokens and needs about {estimate:,} more, over "
                f"max_tokens={run.limits.max_tokens}. Raise the limit or split the task.",
            )
        tokens = estimate + RESERVED_OUTPUT_TOKENS
        dollars = price.of(estimate, RESERVED_OUTPUT_TOKENS) if price else None
        with self._reserve(ctx, tokens, dollars) as reservation:

            def charge(calls: int, tokens: int, dollars: float | None) -> None:
                priced = {"dollars": dollars or 0.0} if price else {}
                reservation.settle(model_calls=calls, tokens=tokens, **priced)

            charge(0, 0, 0)  # until the throttle lets it through
            async with casting.throttle._admit(tokens) if casting.throttle else nullcontext():
                await checkpoint_if_cancelled()
                ctx.annotate({"weir.attempts": attempt})
                charge(1, tokens, dollars)  # a call that is cut or cancelled may have been billed
                try:
                    with anyio.fail_after(run.limits.model_timeout):
                        stream = casting.model.stream(messages, specs, instructions)
                        response = await _response.read(stream, run.show)
                except BaseException as error:
                    if _failures.classify(error).unbilled:
                        charge(1, 0, 0)
                    ctx.emit(ModelCall(casting.name, type(error).__name__, *sizes))
                    raise
            used = (response.input_tokens, response.output_tokens)
            cached = (response.cache_read_tokens, response.cache_write_tokens)
            charge(1, sum(used), dollars := price.of(*used, *cached) if price else None)
        run.tokens += sum(used)
        run.largest_accepted = max(run.largest_accepted, size)
        call = ModelCall(casting.name, response.stop, *sizes, *used, cached[0], dollars)
        ctx.emit(call)
        _tracing.note_response(ctx, casting.provider, call, response)
        return response

    def _reserve(
        self, ctx: Context, tokens: int, dollars: float | None
    ) -> AbstractContextManager[Any]:
        try:
            return ctx.reserve(model_calls=1, tokens=tokens, dollars=dollars)
        except ConfigError:
            name = self._run.casting.name
            raise ConfigError(
                f"The price of {name} is unknown, so a budget of dollars cannot be kept. Give it "
                f"with Models(prices={{{name!r}: Price(...)}}) or --price, or budget tokens."
            ) from None

    def _note_request(
        self, ctx: Context, messages: Messages, size: int, instructions: str | None
    ) -> None:
        run = self._run
        ctx.annotate(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": run.casting.provider,
                "gen_ai.request.model": run.casting.name,
                "gen_ai.agent.name": ctx.actor,
                "gen_ai.conversation.id": ctx.session_id,
                "weir.context_chars": size,
                "weir.stale_chars": run.transcript.stale_chars(),
            }
        )
        if ctx.recording == "prompts":
            _tracing.note_prompt(ctx, instructions, messages)

    def _vet(self, response: Response) -> None:
        """Bound the tool calls, and give each a usable name, a unique id and a stable key."""
        run, limit = self._run, self._run.limits.max_tool_calls
        extra = len(response.requests) - limit
        del response.requests[limit + 1 :]
        ids: set[str] = set()
        for position, request in enumerate(response.requests, 1):
            request.parse()
            request.key = f"{run.turns}.{position}"
            request.name = re.sub(r"[^A-Za-z0-9_-]", "_", request.name[:64]) or "unnamed"
            if request.id in ids or not 0 < len(request.id) <= 200:
                request.id = f"call_{run.turns}_{position}"
            ids.add(request.id)
            if position > limit:
                request.problem = (
                    f"Only the first {limit} tool calls of a turn run. {extra} did not, "
                    "beginning with this one."
                )
