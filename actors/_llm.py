"""The LLM actor: a fresh Strands Agent for each message, between our two seams."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec
from opentelemetry import context as otel
from opentelemetry import trace
from strands import Agent
from strands.hooks import AfterToolsEvent
from strands.middleware import InvokeModelStage
from strands.models import Model

from weir.bus import Actor, Boundary, ConfigError, Context, Schema, Stateful

from ._events import AgentEnded
from ._limits import AgentLimits, AgentStopped
from ._model_seam import ModelSeam, Uncalled
from ._models import cast_model, require_model
from ._read_artifact import read_artifact
from ._replies import Text, as_request, as_text
from ._run import RUN, Replies, Run
from ._tool_schema import tool_schema, tool_spec
from ._tool_seam import Executor, ToolSeam, record_exchange
from ._tools import Tool, ToolLike, tool
from ._tracing import UNSAMPLED, QuietMetrics
from ._transcript import Transcript

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# Strands recurses once a turn, and those frames and its metrics hold on to every result.
_TURNS_PER_INVOCATION = 2


def llm(
    name: str,
    boundary: Boundary[Request, Reply],
    instructions: str,
    *,
    tools: Sequence[ToolLike] = (),
    model: Model | None = None,
    limits: AgentLimits | None = None,
    description: str = "",
    conversation: bool = False,
    check: Callable[[Request, Reply, Context], Awaitable[str | None]] | None = None,
) -> Actor[Request, Reply]:
    """An agent that works on each request until it has a reply that the boundary takes.

    If it ends without one, its caller gets `AgentStopped`. Whatever `Models` the bus provides
    comes before `model`. With `conversation`, it remembers the session's earlier requests and
    takes them one at a time; one that fails leaves only the record of its irreversible actions.
    `check(request, reply, ctx)` returns what is wrong with a reply, to go back to the model.
    """
    if model is not None:
        require_model(model)
    made = [tool(target) for target in tools]
    if any(t.spill for t in made) and all(t.name != read_artifact.name for t in made):
        made.append(read_artifact)
    replies = Replies.of(Schema(boundary.reply, only_messages=True))
    specs = [tool_spec(t.name, t.description, t.schema) for t in made]
    for reply_name, reply_schema in replies.tools.items():
        schema = tool_schema(reply_schema)
        meaning = schema.pop("description", "")
        specs.append(
            tool_spec(reply_name, f"End your work with this reply. {meaning}".strip(), schema)
        )
    for tool_name, count in Counter(s["name"].replace("-", "_") for s in specs).items():
        if count > 1:
            raise ConfigError(
                f"{name} has two tools named {tool_name!r}. Rename one with tool(..., name=...)."
            )
    if replies.tools and not replies.text:
        instructions += f"\n\nFinish by calling {' or '.join(replies.tools)}, on its own."
    agent = _Definition(
        instructions.strip(),
        {t.name: t for t in made},
        replies,
        [ToolSeam(t.name) for t in made],
        ModelSeam(specs),
        model,
        limits or AgentLimits(),
        check,
    )
    return Actor(
        name,
        boundary,
        Stateful(partial(_Conversation, agent), restart=None) if conversation else agent.answer,
        calls=[t.callee for t in made if t.callee],
        description=description,
        pins={pin: annotation for t in made for pin, annotation in t.pins.items()},
    )


@dataclass(frozen=True)
class _Definition:
    instructions: str
    tools: dict[str, Tool]
    replies: Replies
    tool_seams: list[ToolSeam]
    model_seam: ModelSeam
    model: Model | None
    limits: AgentLimits
    check: Callable[[Any, Any, Context], Awaitable[str | None]] | None

    async def answer(self, request: object, ctx: Context) -> Any:
        return await self.finish(await self.begin(request, ctx, Transcript()))

    async def begin(self, request: object, ctx: Context, transcript: Transcript) -> Run:
        task = [ctx.redact(as_request(request)).strip() or "(no text)"]
        if ctx.pins:
            task.append(f"Fixed constraints, which you cannot change: {as_text(ctx.pins)}")
        transcript.begin(*task)
        return Run(
            ctx,
            otel.get_current(),
            await cast_model(ctx, self.model),
            self.limits,
            self.tools,
            self.replies,
            transcript,
            self.limits.context_chars,
            partial(self.check, request) if self.check else None,
        )

    async def finish(self, run: Run) -> Any:
        agent = Agent(
            Uncalled(),
            tools=list(self.tool_seams),
            system_prompt=self.instructions or None,
            tool_executor=Executor(),
            callback_handler=None,
            context_manager=False,
            retry_strategy=None,
        )
        agent.add_middleware(InvokeModelStage, self.model_seam)
        agent.hooks.add_callback(AfterToolsEvent, record_exchange)
        task = run.transcript.task
        assert task
        token = otel.attach(trace.set_span_in_context(UNSAMPLED))
        try:
            while not run.ended:
                agent.messages.clear()
                agent.event_loop_metrics = QuietMetrics()
                await agent.invoke_async(
                    task.texts[0],
                    invocation_state={RUN: run},
                    limits={"turns": _TURNS_PER_INVOCATION},
                )
                if not (run.ended or run.response.requests):
                    await self._take_prose(run)
        finally:
            otel.detach(token)
            if run.failure or not run.ended:
                run.retract()
            self._report(run)
        if run.failure:
            raise run.failure
        return run.reply

    def _report(self, run: Run) -> None:
        stop = run.failure.reason if isinstance(run.failure, AgentStopped) else None
        if stop or (run.ended and not run.failure):
            run.ctx.emit(AgentEnded(stop or "replied", run.turns, run.tokens))
        run.ctx.annotate(
            {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": run.ctx.actor,
                "gen_ai.conversation.id": run.ctx.session_id,
                "weir.tools": tuple(self.tools),
                "weir.stop": stop,
                "weir.oversize_replies": run.oversize_replies or None,
            }
        )

    async def _take_prose(self, run: Run) -> None:
        text = run.response.text.strip()
        run.transcript.say("assistant", text or "(nothing)")
        problem: str | None
        if self.replies.text:
            problem = (
                await run.offer(Text(text))
                if text
                else run.reject("The reply is empty. Write one.")
            )
        elif not self.replies.tools:
            problem = await run.offer(None)
        elif text.startswith("{"):  # weaker models write the JSON instead of calling the tool
            problem = await run.offer(msgspec.Raw(text.encode()))
        else:
            problem = run.reject(f"Prose is not a reply. Call {' or '.join(self.replies.tools)}.")
        if problem:
            run.transcript.say("user", problem)


class _Conversation:
    def __init__(self, definition: _Definition) -> None:
        self._definition = definition
        self._transcript = Transcript()

    async def __call__(self, request: object, ctx: Context) -> Any:
        run = await self._definition.begin(request, ctx, self._transcript.copy())
        try:
            reply = await self._definition.finish(run)
        except BaseException:
            self._transcript.earlier_irreversible.update(ctx.irreversible_steps)
            raise
        self._transcript = run.transcript
        return reply
