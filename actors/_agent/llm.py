"""An LLM agent as an actor."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack

from strands.hooks import HookProvider
from strands.plugins import Plugin

from weir.bus import Actor, Boundary, Context, Resource, Stateful
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema

from .._attachments import attached
from .._content import ChatMessage, Prose
from .._limits import METERS, AgentLimits
from .._models.choice import ModelChoice, OwnModel, listed, require_model
from .._models.providers.settings import check_settings
from .._replies import as_request
from .._strands import Extensions
from .._tools.read_artifact import PassedOn, names_artifact
from .._tools.toolbox import Toolbox, Tools
from .loop import AgentLoop, Assignment
from .replies import Replies
from .stored import Memory
from .toolset import Toolset
from .transcript import Transcript
from .waiting import RESUMED, note_of_waiting, withdraw_waiting_call

Request = TypeVar("Request")
Reply = TypeVar("Reply")

Instructions: TypeAlias = str | Callable[[Context], Awaitable[str]]

_PASSING_ON = (
    "An agent that you call is given the files attached to the latest request. "
    "To give it any other file, write that file's artifact id in your request."
)


class AgentOptions(TypedDict, total=False):
    """The keyword options of `llm`, which the patterns pass on to their own agents."""

    model: OwnModel | None
    """The agent's own model, or a list of models that fails over from one to the next.

    Each is a Strands `Model`, or a `Resource` that opens one. The `roles` and the `default` of the
    bus's `Models` take precedence over it. By default, the agent has no model of its own.
    """
    role: str | None
    """A further key, besides its name, for the agent in the `roles` and `settings` of `Models`."""
    limits: AgentLimits | None
    """The limits on its work on each request. The default is `AgentLimits()`."""
    hooks: Sequence[HookProvider | Callable[..., Any]]
    """Strands hooks, as hook providers or as callbacks. By default there are none."""
    plugins: Sequence[Plugin]
    """Strands plugins. By default there are none."""
    meters: Sequence[str]
    """The names of your own meters that its tools charge, so that a budget can limit them."""
    settings: Mapping[str, Any]
    """Settings for its model, as `open_model` takes them.

    An example is `{"temperature": 0.2}`. The `settings` of the bus's `Models` take precedence.
    """
    prompt: Callable[[Any], str]
    """A function that turns a request into the text that the model reads.

    By default, a `Text` request is shown as prose, and any other as JSON.
    """


def llm(
    name: str,
    boundary: Boundary[Request, Reply],
    instructions: Instructions,
    *,
    tools: Tools = (),
    description: str = "",
    conversation: bool = False,
    check: Callable[[Request, Reply, Context], Awaitable[str | None]] | None = None,
    **options: Unpack[AgentOptions],
) -> Actor[Request, Reply]:
    """Make an actor that answers each request with a model and its tools.

    The agent calls the model, and runs the tools that the model asks for, until it has a reply that
    the boundary accepts. If it ends without one, its caller gets `AgentStopped`.

    Args:
        name: The actor's name, which must be unique on the bus.
        boundary: The types of its request and its reply, and their caps.
        instructions: The system prompt, or an async function that makes it from the `Context` for
            each request.
        tools: The functions, actors, Strands tools and servers that the model can call.
        description: What the agent does, for a model that is offered it as a tool or a route.
        conversation: Whether it remembers the session's earlier requests, and so takes them one at
            a time. A request that fails leaves only the record of its irreversible actions.
        check: An async function `check(request, reply, ctx)` that returns what is wrong with a
            reply, or `None` to accept it. The problem goes back to the model, and counts towards
            `max_bad_replies`. By default, only the boundary checks a reply.
        options: Any of the keys of `AgentOptions`.

    Raises:
        ConfigError: If an option, a tool or the reply type cannot be used.
    """
    _check(name, boundary, options)
    toolbox = Toolbox(name, tools)
    replies = Replies.of(Schema(boundary.reply, only_messages=True))
    prompt = options.get("prompt", as_request)
    choice = ModelChoice(
        options.get("model"), options.get("role"), check_settings(options.get("settings", {}))
    )
    toolset = Toolset(name, toolbox.fixed, replies)
    limits = options.get("limits") or AgentLimits()
    agent = _Agent(
        instructions,
        prompt,
        toolbox,
        toolset,
        choice,
        limits,
        extensions_of(options),
        check,
        conversation,
        bool(boundary.attachments),
    )
    return Actor(
        name,
        boundary,
        Stateful(agent.converse, restart=None) if conversation else agent.answer,
        calls=toolbox.callees,
        description=description,
        pins=toolbox.pins,
        effects=toolbox.effects,
        scopes=toolbox.scopes,
        steps=toolbox.steps,
        meters=(*METERS, *options.get("meters", ())),
    )


def _check(name: str, boundary: object, options: AgentOptions) -> None:
    if not isinstance(boundary, Boundary):
        raise ConfigError(f"{name}: write llm(name, Boundary(request, reply), instructions).")
    for option in options.keys() - AgentOptions.__annotations__:
        remedy = f"Besides its own parameters, it has: {', '.join(AgentOptions.__annotations__)}."
        if option in AgentLimits.__annotations__:
            remedy = f"Write limits=AgentLimits({option}=...)."
        raise ConfigError(f"{name}: an agent has no option {option!r}. {remedy}")
    if not isinstance(options.get("limits"), AgentLimits | None):
        raise ConfigError(f"{name}: write limits=AgentLimits(...).")
    if not callable(options.get("prompt", as_request)):
        raise ConfigError(f"{name}: prompt is a function from the request to text. Give one.")
    if not isinstance(options.get("meters", ()), list | tuple):
        raise ConfigError(f"{name}: meters is a list, as in meters=['searches'].")
    for model in () if options.get("model") is None else listed(options["model"]):
        if not isinstance(model, Resource):
            require_model(model)


def extensions_of(options: AgentOptions) -> Extensions:
    return Extensions(options.get("hooks", ()), options.get("plugins", ()))


@dataclass(frozen=True)
class _Agent:
    instructions: Instructions
    prompt: Callable[[Any], str]
    toolbox: Toolbox
    toolset: Toolset
    choice: ModelChoice
    limits: AgentLimits
    extensions: Extensions
    check: Callable[[Any, Any, Context], Awaitable[str | None]] | None
    in_conversation: bool
    takes_files: bool

    def converse(self) -> "_Conversation":
        return _Conversation(self)

    async def answer(self, request: object, ctx: Context) -> Any:
        return await self.answer_in(Transcript(), request, ctx)

    async def answer_in(self, transcript: Transcript, request: object, ctx: Context) -> Any:
        models, toolset, listed = await self.choice.resolve(ctx), self.toolset, None
        if self.toolbox.sources:
            listed = await self.toolbox.open(ctx, reserved=toolset.replies.tools)
            toolset = Toolset(ctx.actor, listed.tools, toolset.replies, listed.withdrawn)
        task = ctx.redact(self.prompt(ctx.hide_pins(request))).strip() or "(no text)"
        # Reading an artifact takes a turn, which an agent with one turn cannot spare.
        can_read = self.limits.max_turns > 1 and not isinstance(request, PassedOn)
        transcript.has_references |= can_read and names_artifact(task, ctx)
        # Only an agent that talks to the user can learn that a waiting call should be withdrawn.
        if (self.in_conversation or ctx.to_user) and (note := note_of_waiting(self.prompt, ctx)):
            task = f"{task}\n\n{note}"
            toolset = (
                toolset.with_tool(withdraw_waiting_call) if self.limits.max_turns > 1 else toolset
            )
        if self.in_conversation:
            turn = int(ctx.path.partition("/")[0])
            task = f"{task}\n\n{RESUMED}" if turn < transcript.turn else task
            transcript.turn = max(turn, transcript.turn)
        files = attached(task, ctx, ctx.attachments) if self.takes_files else ()
        # Compaction may drop a file from the history, and `read_artifact` then shows it again.
        transcript.has_references |= can_read and bool(transcript.files)
        notes = [*(listed.notes if listed else ())]
        notes += [_PASSING_ON] if self.toolbox.callees and (files or transcript.files) else []
        assignment = Assignment(
            await self._instructions(toolset, notes, ctx),
            toolset.with_reader if transcript.has_references else toolset,
            self.toolbox,
            listed,
            self.choice,
            models,
            self.limits,
            self.extensions,
            partial(self.check, request) if self.check else None,
            self.in_conversation,
        )
        message = ChatMessage("user", (Prose(task), *files))
        return await AgentLoop(assignment, transcript, ctx).answer(message)

    async def _instructions(
        self, toolset: Toolset, notes: Sequence[str], ctx: Context
    ) -> str | None:
        own = self.instructions
        if fork := ctx.fork:
            own = fork.instructions.get(ctx.actor, own)
        own = own if isinstance(own, str) else await own(ctx)
        rules = f"{toolset.rules} {toolset.replies.rules(ctx.max_reply_bytes)}".strip()
        return "\n\n".join([own, *notes, rules]).strip() or None


class _Conversation:
    def __init__(self, agent: _Agent) -> None:
        self._agent = agent
        self._transcript = Transcript()

    async def __call__(self, request: object, ctx: Context) -> Any:
        transcript = self._transcript.for_next_task()
        try:
            reply = await self._agent.answer_in(transcript, request, ctx)
        except BaseException:
            self._transcript.note_failed_task(ctx.irreversible_steps)
            raise
        self._transcript, transcript.after_failure = transcript, False
        return reply

    def save_state(self) -> Memory:
        return Memory.of(self._transcript)

    def restore_state(self, saved: Memory) -> None:
        self._transcript = saved.transcript()
