"""What journals hold of an agent. A field can only be added, with a default.

Release 0.1.0 kept a model's text, reasoning and calls apart, as Strands' blocks. Those forms are
read here, and nowhere else.
"""

from base64 import b64decode
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import msgspec

from .._content import Block, ChatMessage, ModelResponse, Part, Prose, ToolUse, part_of
from ..events import ModelCall
from .exchange import Action, Exchange
from .transcript import Transcript


class _OldRequest(msgspec.Struct):
    id: str
    name: str
    signature: dict[str, Any] = {}
    arguments: dict[str, Any] = {}
    unreadable: str = ""
    problem: str = ""

    def upgraded(self) -> ToolUse:
        signature = self.signature.get("reasoningSignature")
        return ToolUse(
            self.id, self.name, self.arguments, signature, None, self.unreadable, self.problem
        )


class _OldResponse(msgspec.Struct):
    text: str = ""
    reasoning: list[Block] = []
    requests: list[_OldRequest] = []
    stop: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def upgraded(self) -> ModelResponse:
        prose = [Prose(self.text)] * bool(self.text.strip())
        parts = (*_parts_of(self.reasoning), *prose, *(r.upgraded() for r in self.requests))
        return ModelResponse(
            ChatMessage("assistant", parts),
            self.stop,
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
        )


class _OldAction(Action, frozen=True, kw_only=True):
    use: Block


class _OldEntry(msgspec.Struct):
    """With a `role`, it is a plain message. Without one, it is a turn of tool calls."""

    role: Literal["user", "assistant"] | None = None
    texts: tuple[str, ...] = ()
    preamble: tuple[Block, ...] = ()
    actions: tuple[_OldAction, ...] = ()

    def upgraded(self) -> Exchange:
        if self.role:
            return Exchange(ChatMessage(self.role, tuple(map(Prose, self.texts))))
        parts = _parts_of([*self.preamble, *({"toolUse": a.use} for a in self.actions)])
        actions = (Action(*msgspec.structs.astuple(action)[:-1]) for action in self.actions)
        return Exchange(ChatMessage("assistant", tuple(parts)), tuple(actions))


def _parts_of(blocks: Iterable[Block]) -> Iterator[Part]:
    for block in blocks:
        match block:
            case {"reasoningContent": {"redactedContent": str(encoded), **rest}}:
                block = {"reasoningContent": {**rest, "redactedContent": b64decode(encoded)}}
        if part := part_of(block):
            yield part


class ModelStepResult(msgspec.Struct, omit_defaults=True):
    call: ModelCall
    answer: ModelResponse | None = None
    old_response: _OldResponse | None = msgspec.field(default=None, name="response")
    old_budget: int | None = msgspec.field(default=None, name="context_budget")
    """The context budget that the step ended with, from releases that retried overflows in it."""
    sent: tuple[int, ...] = ()
    """The checksums of what the model was sent."""
    unseen: dict[str, str] = {}
    """Why the model was not shown a file, by the file's id."""
    attempts: int = 1

    @property
    def response(self) -> ModelResponse:
        return self.answer or (self.old_response or _OldResponse()).upgraded()


class Memory(msgspec.Struct, omit_defaults=True):
    """The saved state of a conversation between two requests.

    An exchange is stored as an array, so that 0.1.0 refuses it instead of reading it as empty.
    """

    entries: list[tuple[ChatMessage, tuple[Action, ...]] | _OldEntry] = []
    irreversible: dict[str, int] = {}
    folded_actions: dict[str, int] = {}
    folded_messages: int = 0
    has_references: bool = False
    after_failure: bool = False
    turn: int = 0

    @classmethod
    def of(cls, transcript: Transcript) -> Self:
        done = transcript.earlier_irreversible + transcript.irreversible
        return cls(
            [(each.message, each.actions) for each in transcript.exchanges],
            done,
            transcript.folded_actions,
            transcript.folded_messages,
            transcript.has_references,
            transcript.after_failure,
            transcript.turn,
        )

    def transcript(self) -> Transcript:
        return Transcript(
            [Exchange(*e) if isinstance(e, tuple) else e.upgraded() for e in self.entries],
            earlier_irreversible=Counter(self.irreversible),
            folded_actions=Counter(self.folded_actions),
            folded_messages=self.folded_messages,
            has_references=self.has_references,
            after_failure=self.after_failure,
            turn=self.turn,
        )
