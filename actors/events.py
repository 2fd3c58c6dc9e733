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
    """A piece of a model's output. `to_user` marks the reply that the user is waiting for."""

    text: str
    to_user: bool


class PartialReply(Event):
    """The next piece of the JSON of a typed reply that the user is waiting for.

    `type` is the name of the reply's class. The JSON has not been checked against it yet, and
    has no pinned fields.
    """

    type: str
    text: str


class Retracted(Event):
    """The `to_user` tokens and `PartialReply` pieces since the last `Retracted` are void."""


class ModelCall(Event):
    """One request to a model. `context_chars` is `len(json.dumps(messages))`.

    `cached_tokens` are among the `input_tokens`. `dollars` is `None` if the price is unknown.
    """

    model: str
    stop: str
    context_chars: int
    instruction_chars: int
    tool_schema_chars: int
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    dollars: float | None = None


class ToolStarted(Event):
    """A tool begins to run, after any approval. The `ToolCall` that ends it has the same `call`."""

    tool: str
    arguments: str
    call: str


class ToolCall(Event):
    """A tool ran or was refused. `arguments` and `result` are cut to a line each.

    With a `repeat_of`, it did not run: that earlier call had the same `once` key.
    """

    tool: str
    arguments: str
    result: str
    ok: bool
    repeat_of: str = ""
    call: str = ""


class AgentEnded(Event):
    """An agent has replied or stopped, after this many model calls and tokens."""

    stop: Literal["replied"] | StopReason
    turns: int
    tokens: int


class PlanChanged(Event):
    """What the planner means to do, beginning with the step that starts now."""

    steps: tuple[str, ...]
