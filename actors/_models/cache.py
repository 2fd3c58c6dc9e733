"""Where an agent's requests are worth caching, and what has broken the cache.

A provider caches a request up to each mark, charges extra for the writing, and reads it back only
if a later request begins in exactly the same way. So a mark belongs where the prefix will last.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from strands.models import Model

from .._content import ChatMessage, chars_of_messages
from .model_request import ModelRequest

# Claude looks back 20 blocks from a mark, and no further, for a prefix that it has cached.
_LOOKBACK_BLOCKS = 20
_MARK = {"cachePoint": {"type": "default"}}

Cause = Literal["tools", "instructions", "compaction", "supersedes", "history"]


class Reuse(NamedTuple):
    """The plan for one request's use of the cache.

    `marks` are the indexes of the messages that end a prefix worth caching. `lost_chars` is the
    size of what had been cached and must be paid for again, because of `broken_by`.
    """

    marks: tuple[int, ...] = ()
    broken_by: Cause | None = None
    lost_chars: int = 0


class PromptCache:
    """Tracks what a provider has cached of one history, as inferred from the requests sent."""

    def __init__(self) -> None:
        self._origin = ""
        self._preamble: tuple[object, object] = (None, None)
        self._sent: Sequence[ChatMessage] = ()
        self._marks: list[int] = []
        self._compacted = False

    def note_compaction(self) -> None:
        self._compacted = True

    def plan(self, origin: str, request: ModelRequest, messages: Sequence[ChatMessage]) -> Reuse:
        """Choose the cache marks for a request that a later request will extend."""
        sent = self._sent if origin == self._origin else ()
        same, cause, lost = self._difference(sent, request, messages)
        if same < len(sent):
            # What was sent after the change is paid for again, if it is still there.
            lasting = [message for message in sent[same:] if not message.fleeting]
            lost += min(chars_of_messages(lasting), chars_of_messages(messages[same:]))

        end = len(messages) - 1 - messages[-1].fleeting
        intact = [mark for mark in self._marks if mark < min(same, end)]
        since = messages[intact[-1] + 1 : end + 1] if intact else ()
        blocks = sum(len(message.parts) + len(message.files) for message in since)
        out_of_reach = blocks >= _LOOKBACK_BLOCKS
        marks = (*intact[-1:] * out_of_reach, *[end] * (end >= 0))
        self._origin, self._preamble = origin, (request.tools, request.instructions)
        self._sent, self._marks, self._compacted = messages, [*intact, *marks[-1:]], False
        return Reuse(marks, cause if lost else None, lost)

    def _difference(
        self, sent: Sequence[ChatMessage], request: ModelRequest, messages: Sequence[ChatMessage]
    ) -> tuple[int, Cause, int]:
        """Return the count of unchanged messages, what changed, and the size lost before them."""
        tools, instructions = self._preamble
        if sent and request.tools != tools:
            return 0, "tools", request.tool_chars + len(request.instructions or "")
        if sent and request.instructions != instructions:
            return 0, "instructions", len(request.instructions or "")
        pairs = enumerate(zip(sent, messages, strict=False))
        same = next((n for n, (a, b) in pairs if a != b), min(len(sent), len(messages)))
        if self._compacted:
            return same, "compaction", 0
        return same, "supersedes" if same < len(sent) and sent[same].fleeting else "history", 0


def caches_at_marks(model: Model) -> bool:
    if _takes_marks(model):
        return True
    config = model.get_config()
    return isinstance(config, Mapping) and bool(config.get("cache_config"))


def marked(
    model: Model, messages: list[Any], options: Mapping[str, Any], marks: Sequence[int]
) -> Mapping[str, Any]:
    """Put the marks in `messages`, and return the options to send with them.

    Strands' own models mark only the last message, so they can be told only to leave that out.
    """
    by_hook = any("cachePoint" in block for message in messages for block in message["content"])
    if by_hook or "dynamic_trailing_blocks" in options:
        return options
    fleeting_blocks = len(messages[-1]["content"]) * (len(messages) - 1 not in marks)
    for index in marks if _takes_marks(model) else ():
        messages[index]["content"].append(_MARK)
    return {**options, "dynamic_trailing_blocks": fleeting_blocks} if fleeting_blocks else options


def _takes_marks(model: Model) -> bool:
    return getattr(model, "takes_cache_marks", False)
