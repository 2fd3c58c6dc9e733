"""The agent's loop: ask the model, run its tools or take its reply, and note what happened."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from strands.models import Model

from weir.bus import Context, WeirError

from .._content import ChatMessage, ModelResponse, Part, Prose, ToolResult, ToolUse
from .._limits import FATAL, AgentLimits, AgentStopped, stopped
from .._models.call import ContextOverflow
from .._models.choice import ModelChoice, ResolvedModel
from .._models.model_request import ModelRequest
from .._replies import as_text
from .._strands import Extensions
from .._tools.read_artifact import names_artifact, read_artifact
from .._tools.tool import Tool
from .._tools.toolbox import OpenToolbox, Toolbox
from ..events import AgentEnded, StopReason
from .exchange import Action, Exchange, exchanges_of
from .model_step import ModelSteps
from .repeats import RepeatedFailures
from .replies import Check, ReplyGate
from .token_feed import TokenFeed
from .tool_calls import ToolCalls, action_for
from .toolset import Toolset
from .transcript import Transcript
from .waiting import withdraw_waiting_call

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_FINISHED = ("end_turn", "tool_use", "stop_sequence")
_UNFINISHED: dict[str, tuple[StopReason, str]] = {
    "max_tokens": ("max_tokens", "Its output was cut off. Raise the setting max_output_tokens."),
    "refusal": ("refusal", "The model declined the task."),
    "content_filtered": ("content_filtered", "The provider's filter stopped the output."),
    "guardrail_intervened": ("guardrail_intervened", "A guardrail stopped the output."),
    "model_context_window_exceeded": (
        "context_overflow",
        "Its output filled the context window. Lower max_context_chars.",
    ),
}


@dataclass(frozen=True)
class Assignment:
    """All that an agent has for its work on one message."""

    instructions: str | None
    toolset: Toolset
    toolbox: Toolbox
    listed: OpenToolbox | None
    """The listing that the toolset was made from, if a server can change some of its tools."""
    choice: ModelChoice
    models: Sequence[ResolvedModel]
    limits: AgentLimits
    extensions: Extensions
    check: Check | None
    in_conversation: bool


class AgentLoop:
    def __init__(self, given: Assignment, transcript: Transcript, ctx: Context) -> None:
        self._ctx, self._transcript = ctx, transcript
        self._choice, self._limits, self._toolset = given.choice, given.limits, given.toolset
        self._toolbox, self._listed = given.toolbox, given.listed
        self._turns, self._model_was_called = 0, False
        limits, replies = given.limits, given.toolset.replies
        self._feed = TokenFeed(ctx, replies)
        self._gate = ReplyGate(replies, given.check, limits.max_bad_replies, ctx)
        self._repeats = RepeatedFailures(limits.max_repeated_failures, ctx)
        tools, model_id = list(given.toolset.tools.values()), given.models[0].name
        single_call = not (tools or given.extensions.plugins or given.in_conversation)
        self._steps = ModelSteps(
            ctx,
            given.models,
            limits,
            transcript,
            self._feed,
            self._repeats,
            single_call=single_call,
        )
        self._hooks = given.extensions.for_agent(ctx, tools, model_id, given.instructions, self)

    async def answer(self, task: ChatMessage) -> Any:
        """Returns the reply, or raises `AgentStopped`."""
        stop: Any = None
        try:
            await self._hooks.invoke(task)
            stop = "replied"
        except BaseException as error:
            stop = error.reason if isinstance(error, AgentStopped) else None
            self._feed.retract()
            raise
        finally:
            self._report(stop)
            # The hooks refer back to this loop, and that cycle would delay freeing them both.
            del self._hooks
        return self._gate.reply

    async def work(self, incoming: Sequence[ChatMessage]) -> None:
        await self._receive(incoming)
        while not self._gate.taken:
            self._hooks.stop_if_asked()
            await self._follow_changed_tools()
            await self._add(Exchange(await self._ask_model()))
            # The message is read back from the transcript, because a hook may have changed it.
            said = self._transcript.latest_from_model
            if said.uses:
                await self._use_tools(said)
            elif problem := await self._gate.offer_prose(said):
                await self._add(Exchange(ChatMessage.from_user(problem)))

    async def _receive(self, incoming: Sequence[ChatMessage]) -> None:
        self._gate.reopen()
        exchanges = exchanges_of(incoming, (), self._action_for)
        if not (exchanges and exchanges[-1].message.role == "user"):
            raise stopped(self._ctx, "hook", "A hook left no request from the user to work on.")
        if self._transcript.task is None:
            exchanges[-1] = Exchange(self._with_pins(exchanges[-1].message))
        await self._add(*exchanges)

    def _with_pins(self, task: ChatMessage) -> ChatMessage:
        shown = self._ctx.hide_pins(in_force := self._ctx.pins)
        if not (pins := {name: pin for name, pin in shown.items() if pin == in_force[name]}):
            return task
        fixed = Prose(f"Fixed constraints, which you cannot change: {as_text(pins)}")
        return task.with_parts((*task.parts, fixed))

    async def _add(self, *exchanges: Exchange) -> None:
        self._transcript.add(exchanges)
        await self._hooks.messages_added(sum(len(each.messages) for each in exchanges))

    async def _follow_changed_tools(self) -> None:
        """A server can change its tools during a run, often because of a call to one of them."""
        listed, old = self._listed, self._toolset
        if not (listed and listed.outdated):
            return
        from_hooks = old.tools.keys() - {tool.name for tool in listed.tools} - old.withdrawn
        try:
            self._listed = await self._toolbox.open(self._ctx, [*from_hooks, *old.replies.tools])
        except FATAL:
            raise
        except WeirError:  # another server is down, which a call to it will report
            return
        self._toolset = old.after(listed, self._listed)
        for name, tool in self._toolset.tools.items():
            if old.tools.get(name) is not tool:
                self._hooks.add_tool(tool)

    async def _ask_model(self) -> ChatMessage:
        self._begin_turn()
        while True:  # until the history fits, or cannot be made shorter
            try:
                response = await self._hooks.call_model()
                break
            except ContextOverflow as overflow:
                self._model_was_called = False
                self._steps.shrink_after(overflow)
        if response.stop not in _FINISHED:
            unknown = f"The model gave the stop reason {response.stop[:40]!r}."
            raise stopped(self._ctx, *_UNFINISHED.get(response.stop, ("model_error", unknown)))
        return _vetted(response.message, self._turns, self._limits.max_tool_calls)

    def _begin_turn(self) -> None:
        if self._turns >= (limit := self._limits.max_turns):
            remedy = "Raise the limit or split the task."
            raise stopped(self._ctx, "turn_limit", f"It used max_turns={limit}. {remedy}")
        self._turns, self._model_was_called = self._turns + 1, False

    async def _use_tools(self, said: ChatMessage) -> None:
        self._feed.retract_unless_reply(said.uses)
        hooks, transcript, veto = self._hooks, self._transcript, None
        # A call to a reply tool does not fire the hooks for tools.
        if uses_tools := any(use.name not in self._toolset.replies.tools for use in said.uses):
            veto = await hooks.before_tools()
            if not transcript.awaits_results:
                return  # a hook has taken the calls back
            said = transcript.latest_from_model
        # A replay can call this tool when nothing waits any more, so it is offered on demand.
        if any(use.name == withdraw_waiting_call.name for use in said.uses):
            self._offer(withdraw_waiting_call)
        calls = ToolCalls(
            self._ctx, self._turns, said.uses, self._toolset, hooks, self._gate, self._feed, veto
        )
        actions = await calls.run(self._limits.max_tool_calls)
        exchanges = [Exchange(said, tuple(actions))]
        if uses_tools:
            exchanges = [self._repeats.note(exchanges[0])]
            if edited := await hooks.after_tools(exchanges[0].messages[-1]):
                exchanges = exchanges_of([said, edited], exchanges, self._action_for)
        transcript.answer(exchanges)
        self._note_references(exchanges[0])
        await hooks.messages_added(len(exchanges))
        # A final tool has given the reply, and a hook may have changed that tool's result.
        if uses_tools and self._gate.taken:
            for action in transcript.latest_actions:
                if action.result != actions[0].result:
                    self._stop_on(await self._gate.revise_result(action.result))

    def _note_references(self, exchange: Exchange) -> None:
        tools = self._toolset.tools
        replies = (a.result for u, a in exchange.calls if u.name in tools and tools[u.name].callee)
        if read_artifact.name not in tools and any(names_artifact(r, self._ctx) for r in replies):
            self._transcript.has_references = True
            self._offer(read_artifact)

    def _offer(self, tool: Tool) -> None:
        if tool.name not in self._toolset.tools:
            self._toolset = self._toolset.with_tool(tool)
            self._hooks.add_tool(tool)

    def _action_for(self, use: ToolUse, result: ToolResult, old: Action | None) -> Action:
        return action_for(use, result, old, self._toolset, self._ctx)

    def _report(self, stop: Any) -> None:
        ctx = self._ctx
        if stop:
            ctx.emit(AgentEnded(stop, self._turns, self._steps.tokens))
        if ctx.recording:
            ctx.annotate(
                {
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.agent.name": ctx.actor,
                    "gen_ai.conversation.id": ctx.session_id,
                    "weir.tools": tuple(self._toolset.tools),
                    "weir.stop": None if stop == "replied" else stop,
                    "weir.oversize_replies": self._gate.oversize_replies or None,
                }
            )

    # The methods below, and `work`, make up the `Loop` protocol that hooks use.

    def messages(self) -> list[ChatMessage]:
        return self._transcript.messages()

    def rewrite(self, messages: Sequence[ChatMessage]) -> None:
        self._transcript.rewrite(messages, self._action_for)

    def request(self, instructions: str | None, tools: Sequence[Tool] | None) -> ModelRequest:
        if tools is not None and not self._toolset.has_exactly(tools):
            self._toolset = self._toolset.with_tools(tools)
        toolset, messages = self._toolset, self._steps.view()
        return ModelRequest(
            instructions, messages, toolset.specs, toolset.spec_chars, {}, toolset.spec_checksum
        )

    async def respond(
        self, request: ModelRequest, model: Model | None = None, *, quietly: bool = False
    ) -> ModelResponse:
        if self._model_was_called:  # a hook asks again, and that is another turn
            self._begin_turn()
        self._model_was_called = True
        instead = await self._choice.resolve_each([model], self._ctx) if model else ()
        return await self._steps.take(request, self._toolset.understand, instead, quietly=quietly)

    def show_instead(self, message: ChatMessage) -> None:
        self._feed.retract()
        if message.text:
            self._feed.show(message.text)

    async def revise_reply(self, message: ChatMessage) -> None:
        gate, uses = self._gate, message.uses
        if uses and uses[0].name not in self._toolset.replies.tools:
            return  # the reply is the result of a final tool, and not in this message
        self._stop_on(await (gate.offer_call(uses[0]) if uses else gate.offer_prose(message)))
        self.show_instead(message)

    def _stop_on(self, problem: str | None) -> None:
        if problem:
            raise stopped(self._ctx, "hook", f"A hook changed the reply. {problem}")


def _is_usable(use: ToolUse) -> bool:
    return (
        0 < len(use.id) <= 200 and 0 < len(use.name) <= 64 and not _NOT_IN_A_NAME.search(use.name)
    )


def _vetted(message: ChatMessage, turn: int, limit: int) -> ChatMessage:
    """Bound the tool calls, and give each a usable name and an id of its own."""
    uses = message.uses
    if len({use.id for use in uses if _is_usable(use)}) == len(uses) <= limit:
        return message
    parts: list[Part] = []
    ids: list[str] = []
    for part in message.parts:
        if not isinstance(part, ToolUse):
            parts.append(part)
        elif len(ids) <= limit:
            usable = part.id not in ids and 0 < len(part.id) <= 200
            ids.append(part.id if usable else f"call_{turn}_{len(ids) + 1}")
            name = _NOT_IN_A_NAME.sub("_", part.name[:64]) or "unnamed"
            too_many = (
                f"Only the first {limit} tool calls of a turn run. "
                f"{len(message.uses) - limit} did not, beginning with this one."
            )
            problem = too_many if len(ids) > limit else part.problem
            parts.append(replace(part, id=ids[-1], name=name, problem=problem))
    return message.with_parts(parts)
