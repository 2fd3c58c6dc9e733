"""One request to one model, under the budget, the throttle and the time-out."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import Any

from anyio.lowlevel import checkpoint_if_cancelled
from msgspec import structs

from weir.bus import Context
from weir.bus.errors import ConfigError

from .._content import (
    CHARS_PER_TOKEN,
    ChatMessage,
    ModelResponse,
    Reasoning,
    chars_of_messages,
    checksum_of,
)
from .._limits import AgentStopped
from ..events import ModelCall
from . import tracing
from .cache import PromptCache, caches_at_marks, marked
from .choice import ResolvedModel
from .failures import diagnose
from .model_request import ModelRequest
from .redaction import redacted
from .sight import Sight
from .stream import Listener, read
from .thinking import binds_thinking, without_stale_thinking

_RESERVED_OUTPUT_TOKENS = 1_000


class ContextOverflow(AgentStopped):
    """A request of `chars` characters was too long. A shorter history may mend that."""

    def __init__(self, text: str, chars: int) -> None:
        super().__init__(text, "context_overflow")
        self.chars = chars


class ModelAttempt:
    """One attempt to get a response from one model."""

    def __init__(
        self,
        model: ResolvedModel,
        request: ModelRequest,
        ctx: Context,
        refused: Collection[str] = (),
        unseen: Mapping[str, str] | None = None,
    ) -> None:
        """`refused` and `unseen` are passed to `Sight`, as its `refused` and `reasons`."""
        self.model, messages = model, request.messages_for(model.origins)
        self.sight = Sight(model.model, messages, refused, ctx, unseen)
        self.messages: Sequence[ChatMessage] = self.sight.messages
        # Secrets are redacted here because every request to a model passes this point.
        if ctx.has_secrets:
            request = redacted(replace(request, messages=self.messages), ctx)
            self.messages = request.messages
        self._prefix = ""
        if binds_thinking(model.name):
            self.messages, self._prefix = without_stale_thinking(request, self.messages)
        self._marks: Sequence[int] = ()
        self.chars = chars_of_messages(self.messages)
        self._request = request
        self._sizes = (self.chars, len(request.instructions or ""), request.tool_chars)
        self.estimated_tokens = sum(self._sizes) // CHARS_PER_TOKEN

    @property
    def checksums(self) -> tuple[int, int, int]:
        """Checksums of the instructions, the tools and the messages, for a replay to compare."""
        request = self._request
        return (
            zlib.crc32((request.instructions or "").encode(errors="replace")),
            request.tool_checksum or checksum_of(request.tools),
            checksum_of([message.size_and_checksum[1] for message in self.messages]),
        )

    def note_differences(self, ctx: Context, then: ModelCall, checksums: Sequence[int]) -> None:
        """Note on the span which parts of the request differ from the recorded one.

        Journals of format 1 have no checksums, so only a change of size shows in them.
        """
        chars, instruction_chars, tool_chars = self._sizes
        now = self.checksums if checksums else (instruction_chars, tool_chars, chars)
        was = checksums or (then.instruction_chars, then.tool_schema_chars, then.context_chars)
        parts = zip(("instructions", "tools", "messages"), now, was, strict=True)
        ctx.annotate({"weir.not_as_sent": [name for name, a, b in parts if a != b] or None})

    def plan_caching(self, cache: PromptCache, ctx: Context) -> None:
        """Choose cache marks, if a later request will extend this one. Otherwise none are set."""
        if ctx.recording or caches_at_marks(self.model.model):
            reuse = cache.plan(self.model.origins[0], self._request, self.messages)
            self._marks = reuse.marks
            if reuse.broken_by:
                tracing.note_broken_cache(ctx, reuse.broken_by, reuse.lost_chars)

    def note_request(self, ctx: Context, more: Mapping[str, int]) -> None:
        """Describe the request on the current span, with `more` as further attributes."""
        model, sight, more = self.model, self.sight, {"weir.context_chars": self.chars, **more}
        tracing.note_request(ctx, model.provider, model.name, self._request, self.messages, more)
        if sight.shown or sight.unseen:
            tracing.note_files(ctx, sight.shown.values(), sight.unseen)

    async def make(
        self, ctx: Context, listener: Listener, max_silence: float
    ) -> tuple[ModelResponse, ModelCall]:
        model, price = self.model, self.model.price
        tokens = self.estimated_tokens + _RESERVED_OUTPUT_TOKENS
        dollars = price.of(self.estimated_tokens, _RESERVED_OUTPUT_TOKENS) if price else None
        async with self._reserve(ctx, tokens, dollars) as reservation:

            def charge(calls: int, tokens: int, dollars: float | None) -> None:
                priced = {"dollars": dollars or 0.0} if price else {}
                reservation.settle(model_calls=calls, tokens=tokens, **priced)

            if model.throttle:
                # A call that is still waiting for the throttle has cost nothing.
                charge(0, 0, 0)
            async with model.throttle._admit(tokens) if model.throttle else nullcontext():
                if model.throttle:
                    await checkpoint_if_cancelled()
                    charge(1, tokens, dollars)  # a call that is cut or cancelled may be billed
                try:
                    response = await self._stream(listener, min(max_silence, model.timeout))
                except BaseException as error:
                    if diagnose(error).unbilled:
                        charge(1, 0, 0)
                    ctx.emit(ModelCall(model.name, type(error).__name__, *self._sizes))
                    raise
            used = (response.input_tokens, response.output_tokens)
            cached = (response.cache_read_tokens, response.cache_write_tokens)
            charge(1, sum(used), dollars := price.of(*used, *cached) if price else None)
        call = ModelCall(model.name, response.stop, *self._sizes, *used, cached[0], dollars)
        ctx.emit(call)
        tracing.count_usage(ctx, model.provider, call)
        if ctx.recording:
            tracing.note_response(ctx, call, response)
        return response, call

    async def _stream(self, listener: Listener, max_silence: float) -> ModelResponse:
        request, messages = self._request, list(map(self.sight.for_strands, self.messages))
        model, options = self.model.model, request.options
        if caches_at_marks(model):
            options = marked(model, messages, options, self._marks)
        stream = model.stream(messages, request.tools or None, request.instructions, **options)
        response = await read(stream, self.model.origins[0], listener, max_silence)
        if self._prefix and any(isinstance(part, Reasoning) for part in response.message.parts):
            message = structs.replace(response.message, prefix=self._prefix)
            return structs.replace(response, message=message)
        return response

    def _reserve(
        self, ctx: Context, tokens: int, dollars: float | None
    ) -> AbstractAsyncContextManager[Any]:
        try:
            return ctx.reserve(model_calls=1, tokens=tokens, dollars=dollars)
        except ConfigError:
            name = self.model.name
            raise ConfigError(
                f"The price of {name} is unknown, so a budget of dollars cannot be kept. Give it "
                f"with Models(prices={{{name!r}: Price(...)}}) or --price, or budget tokens."
            ) from None
