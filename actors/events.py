"""The events that agents emit."""

from typing import Literal

from weir.bus.events import Event

__all__ = [
    "AgentEnded",
    "ModelCall",
    "PartialReply",
    "PlanChanged",
    "Retracted",
    "Token",
    "ToolCall",
    "ToolStarted",
]

StopReason = Literal[
    "turn_limit",
    "token_limit",
    "max_tokens",
    "bad_reply",
    "context_overflow",
    "refusal",
    "content_filtered",
    "guardrail_intervened",
    "cut_stream",
    "model_error",
    "hook",
    "repeated_failure",
    "failed_verification",
]


class Token(Event):
    """A piece of a model's text, as it is streamed."""

    text: str
    """The piece. It can hold several of the model's tokens."""
    to_user: bool
    """Whether it is part of the reply that the user is waiting for."""


class PartialReply(Event):
    """The next piece of the JSON of a typed reply that the user is waiting for.

    The JSON has not been checked against the reply's type yet, and has no pinned fields.
    """

    type: str
    """The name of the reply's class."""
    text: str
    """The piece. Joined in order, the pieces are the start of a JSON object."""


class Retracted(Event):
    """The reply that was being streamed is withdrawn, as when a call is retried.

    Discard the `to_user` tokens and the `PartialReply` pieces since the last `Retracted`.
    """


class ModelCall(Event):
    """One request to a model has ended, with a response or with an error."""

    model: str
    """The model's id."""
    stop: str
    """The stop reason, such as `"end_turn"`, or the name of the error's class if the call failed.
    """
    context_chars: int
    """The size of the messages that were sent, as `max_context_chars` measures it."""
    instruction_chars: int
    """The length of the instructions, in characters."""
    tool_schema_chars: int
    """The length of the JSON that describes the tools, in characters."""
    input_tokens: int = 0
    """The tokens that the model read, cached ones included."""
    output_tokens: int = 0
    """The tokens that the model wrote."""
    cached_tokens: int = 0
    """How many of the input tokens were read from the provider's prompt cache."""
    dollars: float | None = None
    """The cost in US dollars, or `None` if the price is unknown or the call failed."""


class ToolStarted(Event):
    """A tool has begun to run, after any approval."""

    tool: str
    """The tool's name."""
    arguments: str
    """The arguments as JSON, cut to 160 bytes."""
    call: str
    """The call's id, which the `ToolCall` event that ends it has too."""


class ToolCall(Event):
    """A tool call has ended: it succeeded, failed or was refused."""

    tool: str
    """The tool's name."""
    arguments: str
    """The arguments as JSON, cut to 160 bytes."""
    result: str
    """The first line of the result or the error, cut to 160 bytes."""
    ok: bool
    """Whether the call succeeded."""
    repeat_of: str = ""
    """If the call did not run because an earlier one had the same `once` key, that earlier call."""
    call: str = ""
    """The call's id, as in its `ToolStarted` event. It stays the same after a resume."""


class AgentEnded(Event):
    """An agent has replied to a request, or has stopped without a reply."""

    stop: Literal["replied"] | StopReason
    """`"replied"`, or the `reason` of the `AgentStopped` error."""
    turns: int
    """How many turns the model took, as `max_turns` counts them."""
    tokens: int
    """The tokens that it used, input and output together."""


class PlanChanged(Event):
    """A planner, a dag or a supervisor has a new plan."""

    steps: tuple[str, ...]
    """The steps that it means to take, beginning with the one that starts next."""
