"""One message of a transcript with the results of its calls, and the ways in which it shrinks."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from weir.bus import Artifact
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from .._content import (
    Attached,
    ChatMessage,
    Part,
    Prose,
    Reasoning,
    ToolResult,
    ToolUse,
    cached,
    chars_of_messages,
)
from .._replies import as_text
from .._tools.read_artifact import start_of
from .._tools.results import LINE_BYTES, note_of

_NOTE_BYTES = 500
_NO_ROOM = " The turn's results did not fit in your context. Ask for less at a time."


class Action(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a tool call ended. `stub` is the line that replaces the result once it is `dropped`.

    Journals hold this class, so a field can only be added, with a default.
    """

    result: str
    ok: bool
    stub: str
    supersedes: str | None = None
    irreversible: bool = False
    dropped: bool = False
    whole: Artifact | None = None
    """Where the uncut result is, if the agent has the tool to read it."""
    files: tuple[Attached, ...] = ()
    adds: bool = False
    """Whether it adds to the latest result with its `supersedes` name, instead of replacing it."""

    @property
    def fleeting(self) -> bool:
        return bool(self.supersedes) and self.result != self.stub

    def stubbed(self) -> "Action":
        return replace(self, result=self.stub, supersedes=None, dropped=True, files=())

    def clipped(self, max_bytes: int) -> "Action":
        if sum(each.chars for each in self.files) > max_bytes:
            *kept, last = self.files
            result = f"{last.label} You cannot see it: it is too large for your context.\n"
            return replace(self, result=result + self.result, files=tuple(kept)).clipped(max_bytes)
        if clip(self.result, max_bytes) is self.result:
            return self
        if self.whole:
            start = start_of(self.whole, self.result, max_bytes)
        else:
            start = clip(self.result, max_bytes - len(_NO_ROOM)) + _NO_ROOM
        return replace(self, result=start if max_bytes > 2 * LINE_BYTES else self.stub)

    def note(self, use: ToolUse) -> str:
        return note_of(use.name, as_text(use.arguments), self.stub)


ActionMaker: TypeAlias = Callable[[ToolUse, ToolResult, Action | None], Action]
"""Makes the action for a result that a hook has written, perhaps over an earlier one."""


class Exchange(msgspec.Struct, frozen=True, dict=True):
    """A message, with an action for each of its tool calls once those have run."""

    message: ChatMessage
    actions: tuple[Action, ...] = ()

    @property
    def calls(self) -> Iterator[tuple[ToolUse, Action]]:
        return zip(self.message.uses, self.actions, strict=False)

    @property
    def unanswered(self) -> bool:
        return bool(self.message.uses and not self.actions)

    @cached
    def spent(self) -> bool:
        """Whether all its results are stubs, and the model wrote no text that is worth keeping."""
        stubs = bool(self.actions) and all(action.dropped for action in self.actions)
        return stubs and not self.message.text

    @property
    def from_user(self) -> bool:
        return self.message.role == "user"

    @cached
    def messages(self) -> list[ChatMessage]:
        if not self.actions:
            return [self.message]
        results = tuple(
            ToolResult(use.id, a.result, a.ok, a.fleeting, a.files) for use, a in self.calls
        )
        return [self.message, ChatMessage("user", results, self.message.origin)]

    @cached
    def size(self) -> int:
        return chars_of_messages(self.messages)

    @cached
    def least_size(self) -> int:
        return min(self.shrunk().size, self.size)

    def superseded_by(self, newest: Mapping[str, Action]) -> "Exchange":
        """Reduce to a stub each result that one of the `newest` supersedes."""
        if all(action.supersedes not in newest for action in self.actions):
            return self
        stale: list[bool] = []
        passed: set[str | None] = set()
        for action in self.actions:
            if newest.get(action.supersedes or "") is action:
                passed.add(action.supersedes)
            stale.append(action.supersedes in newest and action.supersedes not in passed)
        if not any(stale):
            return self
        pairs = zip(self.actions, stale, strict=True)
        return Exchange(self.message, tuple(a.stubbed() if old else a for a, old in pairs))

    def without_files(self, ids: Collection[str]) -> "Exchange":
        def without(action: Action) -> Action:
            return replace(action, files=tuple(f for f in action.files if f.file.id not in ids))

        return Exchange(self.message, tuple(map(without, self.actions)))

    def shrunk(self) -> "Exchange":
        """A copy with stubs for results, long text cut and no reasoning.

        A user's words are never cut, so a user's message loses only its files.
        """
        if self.from_user:
            parts = (_brief(p) if isinstance(p, Attached) else p for p in self.message.parts)
            return Exchange(self.message.with_parts(parts)) if self.message.files else self
        kept = (_brief(part) for part in self.message.parts if not isinstance(part, Reasoning))
        return Exchange(self.message.with_parts(kept), tuple(a.stubbed() for a in self.actions))

    def clipped(self, max_bytes: int) -> "Exchange":
        """A copy with each result cut. Reasoning stays: providers can require it in this turn."""
        message = self.message.with_parts(map(_brief, self.message.parts))
        return Exchange(message, tuple(action.clipped(max_bytes) for action in self.actions))


def _brief(part: Part) -> Part:
    def brief(value: Any) -> Any:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return value if len(text) <= LINE_BYTES else clip(text, LINE_BYTES)

    match part:
        case Prose(text, phase):
            return Prose(clip(text, _NOTE_BYTES), phase)
        case Attached():
            return Prose(f"{part.label} It is no longer shown. read_artifact shows it again.")
        case ToolUse(id, name, arguments, signature):
            return ToolUse(id, name, {key: brief(v) for key, v in arguments.items()}, signature)
    return part


def exchanges_of(
    messages: Sequence[ChatMessage], known: Sequence[Exchange], action_for: ActionMaker
) -> list[Exchange]:
    """Pair tool calls with their results. An action in `known` is reused, to keep its details."""
    by_message = {id(exchange.message): exchange for exchange in known}
    by_call = {use.id: action for exchange in known for use, action in exchange.calls}
    exchanges: list[Exchange] = []
    for message in messages:
        results = {part.id: part for part in message.parts if isinstance(part, ToolResult)}
        if results:
            asked = exchanges.pop().message if exchanges else message
            if results.keys() != {use.id for use in asked.uses}:
                raise ConfigError("A hook parted a tool call from its result. Keep or remove both.")
            old = by_message.get(id(asked))
            earlier = {use.id: action for use, action in old.calls} if old else by_call
            actions = (action_for(u, results[u.id], earlier.get(u.id)) for u in asked.uses)
            exchanges.append(Exchange(asked, tuple(actions)))
            message = ChatMessage(
                "user", tuple(p for p in message.parts if not isinstance(p, ToolResult))
            )
        if message.parts:
            old = by_message.get(id(message))
            exchanges.append(old if old and not old.actions else Exchange(message))
    return exchanges
