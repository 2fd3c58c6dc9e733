"""How a model gives its reply, and whether that reply is taken."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec

from weir.bus import CapExceeded, Context, SchemaViolation
from weir.bus.errors import ConfigError, Denied, MissingPin
from weir.bus.lowlevel import Schema, clip, trusted_in

from .._content import ChatMessage, ToolUse, cached, printable
from .._limits import stopped
from .._replies import Text, tag_of
from .._tools.names import unique_name
from .._tools.results import Result
from .._tools.schemas import tagged, tool_schema

Check: TypeAlias = Callable[[Any, Context], Awaitable[str | None]]

_EMPTY = "The reply is empty. Write one."
_TEXT_ENVELOPE = len(msgspec.json.encode(Text("")))
_WORD_BYTES = 7  # of English, with its space and some room to spare


@dataclass(frozen=True)
class Replies:
    """How a model gives each type of reply: as prose, or by calling a tool named after it."""

    classes: tuple[type, ...]
    tools: Mapping[str, Schema[Any]]
    spills: bool
    trusts: bool

    @classmethod
    def of(cls, schema: Schema[Any]) -> "Replies":
        if schema.classes and schema.nullable:
            raise ConfigError(
                f"A model cannot choose the None of {schema.name}. Use a tagged Message for it."
            )
        marks = "spill" in schema.marks, "trust" in schema.marks
        typed = [Schema(member) for member in schema.members if member is not Text]
        if len(schema.classes) == 1:
            return cls(schema.classes, {"reply": typed[0]} if typed else {}, *marks)
        words = (re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", member.name).lower() for member in typed)
        tools = {
            unique_name(f"reply_{word}"): member for word, member in zip(words, typed, strict=True)
        }
        return cls(schema.classes, tools, *marks)

    @cached
    def arguments(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each tool's arguments."""
        return {name: tool_schema(reply) for name, reply in self.tools.items()}

    @property
    def text(self) -> bool:
        return Text in self.classes

    @property
    def only_typed(self) -> bool:
        return bool(self.tools) and not self.text

    def rules(self, max_bytes: int) -> str:
        """What a model must know before it writes a reply, and would learn only by a refusal."""
        if self.text:
            room = max(max_bytes - _TEXT_ENVELOPE, 0)
            return f"Keep your reply under {room} bytes (about {room // _WORD_BYTES} words)."
        if not self.tools:
            return ""
        size = "" if self.spills else f", with under {max_bytes} bytes"
        return f"Finish by calling {' or '.join(self.tools)}, on its own{size}."


class ReplyGate:
    """Checks a reply against the boundary and the agent's `check`.

    Each `offer_` method accepts the reply and returns `None`, or returns the problem to tell the
    model. After `max_bad_replies` problems it raises `AgentStopped`.
    """

    def __init__(
        self, replies: Replies, check: Check | None, max_bad_replies: int, ctx: Context
    ) -> None:
        self._replies, self._check, self._ctx = replies, check, ctx
        self._max_bad_replies, self._bad_replies = max_bad_replies, 0
        self._result = Result.of_text("")
        self.oversize_replies = 0
        self.taken = False
        self.reply: Any = None

    def reopen(self) -> None:
        self.taken, self.reply = False, None

    async def offer_prose(self, message: ChatMessage) -> str | None:
        replies, text = self._replies, message.text
        if replies.text:
            return await self._offer(Text(text)) if text else self._reject(_EMPTY)
        if not replies.tools:
            return await self._offer(None)
        # Weaker models write the JSON instead of calling the tool.
        written = "".join(part.understood for part in message.answer) or text
        if written.startswith("{"):
            return await self._offer(msgspec.Raw(written.encode()))
        return self._reject(f"Prose is not a reply. Call {' or '.join(replies.tools)}.")

    async def offer_call(self, use: ToolUse) -> str | None:
        if use.problem:
            return self._reject(use.problem)
        schema = self._replies.tools[use.name]
        data = msgspec.json.encode(tagged(schema, use.input))
        # In a union, only the tool that was called says which pydantic model is meant.
        untagged = len(self._replies.classes) > 1 and not tag_of(schema.classes[0])
        return await self._offer(msgspec.Raw(data), schema if untagged else None)

    async def offer_result(self, result: Result) -> str | None:
        """Offer the result of a `final` tool as the reply."""
        replies, self._result = self._replies, result
        if replies.text and all(cls.__name__ != result.type for cls in replies.classes):
            return await self._offer(Text(result.words))
        return await self._offer(msgspec.Raw(msgspec.json.encode(result.data)))

    async def revise_result(self, text: str) -> str | None:
        return await self.offer_result(self._result.reworded(text, ok=True))

    async def _offer(self, reply: Any, meant: Schema[Any] | None = None) -> str | None:
        ctx = self._ctx
        try:
            reply = ctx.parse(meant, bytes(reply)) if meant else reply
            arrives = ctx.check_reply(reply)
        except CapExceeded as error:
            self.oversize_replies += 1
            over = f"The reply is {error.size:,} bytes, and the limit is {error.cap:,}."
            return self._reject(f"{over} Send a shorter one.")
        except MissingPin:
            raise
        except SchemaViolation as error:
            at = "" if error.path in (None, "$") else f" - at `{error.path}`"
            kinds = " | ".join(cls.__name__ for cls in self._replies.classes) or "None"
            invalid = f"The reply is not a valid {kinds}: {error.problem}{at}. Correct it."
            return self._reject(invalid if error.problem else ctx.redact(str(error)))
        try:
            if self._replies.trusts:
                await ctx.require_trusted(trusted_in(arrives), f"the reply of {ctx.actor}")
        except (SchemaViolation, Denied) as error:
            return self._reject(ctx.redact(str(error)))
        if self._check and (problem := await self._check(arrives, ctx)):
            return self._reject(clip(ctx.redact(printable(problem)), 2_000))
        self.taken, self.reply = True, reply
        return None

    def _reject(self, problem: str) -> str:
        self._bad_replies += 1
        if self._bad_replies >= self._max_bad_replies:
            detail = f"{self._bad_replies} replies were refused, which is max_bad_replies."
            raise stopped(self._ctx, "bad_reply", f"{detail} The last was told: {problem}")
        return problem
