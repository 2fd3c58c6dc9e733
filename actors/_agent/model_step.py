"""A turn of the model as one step of the journal: its limits, its retries and its failover."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace
from opentelemetry.trace import SpanKind

from weir.bus import Context, WeirError

from .._content import ChatMessage, ModelResponse, chars_of_messages
from .._limits import AgentLimits, stopped
from .._models import tracing
from .._models.call import ContextOverflow, ModelAttempt
from .._models.choice import ResolvedModel
from .._models.failures import diagnose
from .._models.model_request import ModelRequest
from .._models.retries import Retries
from .._models.stream import Listener
from .repeats import RepeatedFailures
from .stored import ModelStepResult
from .token_feed import TokenFeed
from .transcript import Transcript

logger = logging.getLogger("weir.actors")

_MAX_OVERFLOWS = 4


class ModelSteps:
    """The model calls of one run, with the tokens used so far and the context size that fits.

    Anything that interprets a response is done inside the step. The journal then holds the
    interpretation, so a replay takes the same course even if a later release would decide
    otherwise.
    """

    def __init__(
        self,
        ctx: Context,
        models: Sequence[ResolvedModel],
        limits: AgentLimits,
        transcript: Transcript,
        feed: TokenFeed,
        repeats: RepeatedFailures,
        *,
        single_call: bool,
    ) -> None:
        """`single_call` means that no request follows the first, so caching it would be wasted."""
        self._single_call = single_call
        self._ctx, self._models, self._limits = ctx, list(models), limits
        self._transcript, self._feed, self._repeats = transcript, feed, repeats
        self._budget = limits.max_context_chars
        self._largest_accepted = self._overflows = 0
        self._refused: defaultdict[ResolvedModel, set[str]] = defaultdict(set)
        self._warned: set[str] = set()
        self.tokens = 0

    def view(self) -> list[ChatMessage]:
        return self._transcript.view(self._budget)

    def shrink_after(self, overflow: ContextOverflow) -> None:
        """Make the next view shorter, or raise if that cannot help."""
        before = chars_of_messages(self.view())
        known_to_fit = self._largest_accepted if self._largest_accepted < overflow.chars else 0
        added_by_hooks = max(overflow.chars - before, 0)
        self._budget = max(overflow.chars // 2, known_to_fit) - added_by_hooks
        self._overflows += 1
        if self._overflows > _MAX_OVERFLOWS or chars_of_messages(self.view()) >= before:
            raise stopped(self._ctx, "context_overflow", str(overflow))

    async def take(
        self,
        request: ModelRequest,
        understand: Callable[[ChatMessage, Context], ChatMessage],
        instead: Sequence[ResolvedModel] = (),
        *,
        quietly: bool = False,
    ) -> ModelResponse:
        """Call a model as one step. `instead` are models that a hook has chosen for this call."""
        models = instead or self._models

        async def work(ctx: Context) -> ModelStepResult:
            self._repeats.check()
            try:
                result = await self._first_to_answer(models, request, quietly, ctx)
            except BaseException:
                # A failed call has no usage. If prices are known, record zero and not "unknown".
                ctx.annotate({"weir.dollars": 0.0 if all(m.price for m in models) else None})
                raise
            understood = understand(result.response.message, ctx)
            return replace(result, answer=replace(result.response, message=understood))

        self._feed.retract()
        result = await self._ctx.step(
            "model",
            work,
            effect="read_only",
            returns=ModelStepResult,
            on_replay=partial(self._replayed, request),
            on_offline=partial(self._rebuilt, request),
            span_name=f"chat {models[0].name}",
            span_kind=SpanKind.CLIENT,
        )
        response = result.response
        self.tokens += response.input_tokens + response.output_tokens
        self._largest_accepted = max(self._largest_accepted, result.call.context_chars)
        self._overflows = 0
        if result.old_budget is not None:
            self._budget = result.old_budget
            self.view()
        # The model that answered goes first from now on, which keeps its reasoning and its cache.
        self._models.sort(key=lambda model: model.origins[0] != response.message.origin)
        return response

    async def _first_to_answer(
        self, models: Sequence[ResolvedModel], request: ModelRequest, quietly: bool, ctx: Context
    ) -> ModelStepResult:
        retries, requests = Retries(models, self._limits, ctx), 0
        listener = Listener() if quietly else self._feed
        model = await retries.next_model()
        while True:  # until `retries` gives up
            attempt = ModelAttempt(model, request, ctx, self._refused[model])
            self._check_limits(attempt)
            self._warn_of_unseen(attempt)
            if not self._single_call:
                attempt.plan_caching(self._transcript.cache, ctx)
            requests += 1
            self._note(attempt, ctx, {"weir.attempts": requests})
            try:
                response, call = await attempt.make(ctx, listener, self._limits.model_timeout)
            except WeirError:
                raise
            except Exception as error:
                self._feed.retract()
                if (diagnosis := diagnose(error)).kind == "overflow":
                    raise ContextOverflow(
                        f"{model.name} cannot take even {attempt.chars:,} characters of messages. "
                        "Use a larger context window, a shorter task or fewer tools.",
                        attempt.chars,
                    ) from None
                if diagnosis.kind != "throttled" and (kinds := attempt.sight.refused_by(error)):
                    self._refused[model] |= kinds  # it is asked again, with notes in their place
                    continue
                retries.note_failure(model, error, diagnosis)
            else:
                sent, unseen = attempt.checksums, attempt.sight.reasons
                return ModelStepResult(call, response, sent=sent, unseen=unseen, attempts=requests)
            model = await retries.next_model()

    def _warn_of_unseen(self, attempt: ModelAttempt) -> None:
        for file in (each.file for each in attempt.sight.unseen):
            if file.id not in self._warned:
                self._warned.add(file.id)
                logger.warning(
                    "%s cannot be shown %r (%s), so %s is told that it cannot see it.",
                    attempt.model.name,
                    self._ctx.redact(file.name),
                    file.media_type,
                    self._ctx.actor,
                )

    def _check_limits(self, attempt: ModelAttempt) -> None:
        limits, needed = self._limits, attempt.estimated_tokens
        if attempt.chars > limits.max_context_chars:
            files = sum(each.chars for each in attempt.sight.shown.values())
            share = f"Attachments count for {files:,} of them. " if files else ""
            raise ContextOverflow(
                f"The task and what must be kept take {attempt.chars:,} characters, over "
                f"max_context_chars={limits.max_context_chars}. {share}"
                "Shorten the task or raise the limit.",
                attempt.chars,
            )
        if self.tokens + needed > limits.max_tokens:
            raise stopped(
                self._ctx,
                "token_limit",
                f"It has used {self.tokens:,} tokens and needs about {needed:,} more, over "
                f"max_tokens={limits.max_tokens}. Raise the limit or split the task.",
            )

    def _note(self, attempt: ModelAttempt, ctx: Context, more: Mapping[str, int]) -> None:
        if ctx.recording:
            attempt.note_request(ctx, {"weir.stale_chars": self._transcript.stale_chars(), **more})

    def _rebuilt(self, request: ModelRequest, ctx: Context) -> None:
        """In an offline replay, describe on the span a call that has no recorded result."""
        if ctx.recording:
            origins = tuple({message.origin for message in request.messages})
            unknown = dataclasses.replace(self._models[0], origins=origins)
            self._note(ModelAttempt(unknown, request, ctx), ctx, {})

    def _replayed(self, request: ModelRequest, result: ModelStepResult, ctx: Context) -> None:
        """Report a recorded call in an offline replay. A resumed session has done so already."""
        if ctx.offline:
            ctx.emit(result.call)
        if ctx.offline and ctx.recording:
            origin, unknown = result.response.message.origin, self._models[0]
            provider = origin.partition(":")[0] or unknown.provider
            recorded = ResolvedModel(unknown.model, result.call.model, provider, (origin, ""))
            attempt = ModelAttempt(recorded, request, ctx, unseen=result.unseen)
            as_recorded = {"weir.context_chars": result.call.context_chars}
            self._note(attempt, ctx, {"weir.attempts": result.attempts, **as_recorded})
            attempt.note_differences(ctx, result.call, result.sent)
            tracing.note_response(ctx, result.call, result.response)
