"""A model for tests, which plays a script and records what it was sent."""

import inspect
import json
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
from anyio.lowlevel import checkpoint
from strands.types.content import Messages
from strands.types.streaming import StreamEvent
from strands.types.tools import ToolSpec

from weir.bus.errors import ConfigError

from .._attachments import tokens_of
from .._content import CHARS_PER_TOKEN, chars_of
from .._models.bare import BareModel


@dataclass(frozen=True)
class Call:
    """A tool call for a `ScriptedModel` to make."""

    tool: str
    """The tool's name. For a typed reply, it is `reply`, or `reply_<class_name>` in a union."""
    arguments: object = "{}"
    """A dict or a message, which is encoded as JSON. A string is sent as it is, even if broken."""


@dataclass(frozen=True)
class Prompt:
    """What a `ScriptedModel` was sent for one call.

    `"text" in prompt` tells whether that text is anywhere in the instructions or the messages.
    """

    instructions: str
    """The system prompt, or an empty string if there is none."""
    messages: Messages
    """The conversation so far, as Strands' messages."""
    tools: dict[str, ToolSpec]
    """The specification of each tool that was offered, by its name."""

    @property
    def texts(self) -> list[str]:
        """The text blocks of the user's messages. In a run's first call, the task comes first."""
        blocks = (b for m in self.messages if m["role"] == "user" for b in m["content"])
        return [block["text"] for block in blocks if "text" in block]

    @property
    def results(self) -> list[str]:
        """The tool results, oldest first."""
        blocks = (block for message in self.messages for block in message["content"])
        results = (block["toolResult"]["content"] for block in blocks if "toolResult" in block)
        return ["\n".join(part.get("text", "") for part in result) for result in results]

    @property
    def files(self) -> list[bytes]:
        """The images and documents, from the user or from tools, oldest first."""
        blocks: Any = (block for message in self.messages for block in message["content"])
        parts = (part for b in blocks for part in b.get("toolResult", {}).get("content", [b]))
        media = (part.get("image") or part.get("document") for part in parts)
        return [each["source"]["bytes"] for each in media if each and "bytes" in each["source"]]

    @property
    def context_chars(self) -> int:
        """The size of the messages. A file counts by its estimated tokens, not by its bytes."""
        files = sum(CHARS_PER_TOKEN * tokens_of(data) - chars_of(data) for data in self.files)
        return chars_of(self.messages) + files

    def __contains__(self, text: str) -> bool:
        """Whether `text` is anywhere in the instructions or the messages."""
        return json.dumps(text)[1:-1] in json.dumps(
            [self.instructions, self.messages], default=repr
        )


_Said: TypeAlias = str | Call | Sequence[str | Call] | Exception
Move: TypeAlias = _Said | Callable[[Prompt], _Said | Awaitable[_Said]]
"""One answer of a `ScriptedModel`, or a function from the `Prompt` to one."""


class ScriptedModel(BareModel):
    """A simulated model that answers each call with the next move of a script.

    A move is prose, a `Call`, a list of those, or an exception to raise. It can also be a function,
    sync or async, from the `Prompt` to one of those. The attribute `prompts` lists what the model
    was sent, oldest first. Tokens are counted as one for every four characters.

    Args:
        moves: The script, with one move for each call.
        then: The move for every call after the script has run out. With `None`, such a call raises
            `ConfigError`.
        model_id: The id that events, spans and `Models(prices=...)` know this model by.
        record: Whether to keep a copy of each prompt in `prompts`. Turn it off in a load test.
    """

    def __init__(
        self,
        *moves: Move,
        then: Move | None = None,
        model_id: str = "scripted",
        record: bool = True,
    ) -> None:
        self.model_id = model_id
        self.prompts: list[Prompt] = []
        self._moves = deque(moves)
        self._then = then
        self._record = record

    async def stream(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[StreamEvent]:
        """Play the next move as a Strands stream. Agents call this, and a test need not."""
        prompt = Prompt(system_prompt or "", messages, {s["name"]: s for s in tool_specs or ()})
        if self._record:
            self.prompts.append(prompt := deepcopy(prompt))
        await checkpoint()
        move: Any = self._moves.popleft() if self._moves else self._then
        if move is None:
            raise ConfigError("The scripted model has run out of moves. Add one, or set `then`.")
        if callable(move):
            move = move(prompt)
        if inspect.isawaitable(move):
            move = await move
        if isinstance(move, Exception):
            raise move
        for chunk in _chunks([move] if isinstance(move, str | Call) else move, prompt):
            yield chunk


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + 16] for start in range(0, len(text), 16))


def _chunks(parts: Sequence[str | Call], prompt: Prompt) -> Iterator[StreamEvent]:
    yield {"messageStart": {"role": "assistant"}}
    written, sent = 0, prompt.context_chars
    for position, part in enumerate(parts):
        if isinstance(part, str):
            text = part
            yield {"contentBlockStart": {"start": {}}}
            for piece in _pieces(text):
                yield {"contentBlockDelta": {"delta": {"text": piece}}}
        else:
            given = part.arguments
            text = given if isinstance(given, str) else msgspec.json.encode(given).decode()
            id = f"call_{sent}_{position}"
            yield {
                "contentBlockStart": {"start": {"toolUse": {"name": part.tool, "toolUseId": id}}}
            }
            for piece in _pieces(text):
                yield {"contentBlockDelta": {"delta": {"toolUse": {"input": piece}}}}
        yield {"contentBlockStop": {}}
        written += len(text)
    calls = any(isinstance(part, Call) for part in parts)
    yield {"messageStop": {"stopReason": "tool_use" if calls else "end_turn"}}
    read, wrote = (sent + len(prompt.instructions)) // 4, written // 4 + 1
    yield {
        "metadata": {
            "usage": {"inputTokens": read, "outputTokens": wrote, "totalTokens": read + wrote},
            "metrics": {"latencyMs": 0},
        }
    }
