"""A model's words and typed replies as events, for a user who is waiting."""

from collections.abc import Sequence
from contextlib import suppress
from io import StringIO

from weir.bus import Context

from .._content import ToolUse
from .._models.habits import json_object
from .._models.stream import Listener
from ..events import PartialReply, Retracted, Token
from .partial_json import PartialJson
from .replies import Replies

# A piece is held back until it is 1/_SHARE as long as all the text before it, so that a long reply
# makes few events and does not push others out of a reader's buffer.
_SHARE, _MIN_CHARS = 32, 16


class TokenFeed(Listener):
    def __init__(self, ctx: Context, replies: Replies) -> None:
        self._ctx, self._replies = ctx, replies
        self._prose_to_user = replies.text and ctx.to_user
        self._shown = self._calling = False
        self._draft: _TypedDraft | None = None

    def show(self, text: str, commentary: bool = False) -> None:
        to_user = self._prose_to_user and not (commentary or self._draft)
        self._shown |= to_user
        self._ctx.emit(Token(text, to_user))

    def show_arguments(self, tool: str, piece: str) -> None:
        if not self._calling and self._streams(tool):
            self.retract()  # the prose that came before it
            self._draft = _TypedDraft(self._ctx, self._replies, tool)
        self._calling = True
        if self._draft:
            self._shown |= self._draft.add(piece)

    def lend(self) -> None:
        """Note that a final tool may stream to the user, so that its text can be retracted too."""
        self._shown |= self._ctx.to_user

    def retract(self) -> None:
        self._draft, self._calling = None, False
        if self._shown:
            self._shown = False
            self._ctx.emit(Retracted())

    def retract_unless_reply(self, uses: Sequence[ToolUse]) -> None:
        """Retract what was shown, unless it is the turn's only call and no hook has changed it."""
        if not (self._draft and len(uses) == 1 and self._draft.is_of(uses[0])):
            self.retract()

    def _streams(self, tool: str) -> bool:
        """Whether to stream this tool's arguments to the user as a reply.

        A reply with a `Secret` field is not streamed, because the secret is not known, and so
        cannot be redacted, until the reply has been decoded.
        """
        schema = self._replies.tools.get(tool)
        return bool(schema and not schema.secret and self._ctx.reaches_user(schema.classes[0]))


class _TypedDraft:
    """A call to a reply tool, while the model writes it."""

    def __init__(self, ctx: Context, replies: Replies, tool: str) -> None:
        schema = replies.tools[tool]
        self._ctx, self._tool, self._type = ctx, tool, schema.classes[0].__name__
        self._json = PartialJson(replies.arguments[tool], bool(schema.pins), ctx)
        self._written: list[str] = []
        self._held, self._sent = StringIO(), 0

    def add(self, piece: str) -> bool:
        """Returns whether anything was shown."""
        self._written.append(piece)
        self._held.write(self._json.feed(piece))
        enough = 1 if self._json.ended else max(self._sent // _SHARE, _MIN_CHARS)
        if self._held.tell() < enough:
            return False
        self._ctx.emit(PartialReply(self._type, self._held.getvalue()))
        self._held, self._sent = StringIO(), self._sent + self._held.tell()
        return True

    def is_of(self, use: ToolUse) -> bool:
        with suppress(ValueError):
            return (use.name, use.arguments) == (self._tool, json_object("".join(self._written)))
        return False
