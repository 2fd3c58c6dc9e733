"""Which attachments one model is shown. A note stands for each of the others.

A history holds only references. The bytes are put in last, as the request is sent.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace
from strands.models import Model

from weir.bus import Context

from .._content import PDF, Attached, Block, ChatMessage, Document, Image, Part, Prose, ToolResult

# The most that Bedrock takes in one request. Other providers take at least as many.
_MOST = {"image": 20, "document": 5}
_OF_DOCUMENTS = re.compile(r"\b(pdf|documents?|(input_)?files?(_data)?)\b", re.IGNORECASE)
_OF_IMAGES = re.compile(r"image|multi-?modal|\bvision|content must be a string", re.IGNORECASE)


class Sight:
    """Decides which attachments a model is shown in one request.

    `messages` is the history with a note in place of each file that is not shown. `shown` and
    `unseen` are the files of each sort.
    """

    def __init__(
        self,
        model: Model,
        messages: Sequence[ChatMessage],
        refused: Collection[str],
        ctx: Context,
        reasons: Mapping[str, str] | None = None,
    ) -> None:
        """`refused` are the kinds of file that the model's provider has rejected.

        `reasons` say, by id, why a file is not shown. A replay gives the recorded ones.
        """
        self.reasons = dict(reasons or {})
        self._model, self._refused, self._ctx = model, refused, ctx
        self.shown: dict[str, Attached] = {}
        self.unseen: list[Attached] = []
        self.messages = messages
        if files := [each for message in messages for each in message.files]:
            self._latest = _latest_of_each_kind(files)
            self.messages = [self._with_notes(m) if m.files else m for m in messages]

    def for_strands(self, message: ChatMessage) -> Any:
        if not message.files:
            return message.for_strands()
        blocks = [block for part in message.parts for block in self._blocks(part)]
        return {"role": message.role, "content": blocks}

    def refused_by(self, error: Exception) -> set[str]:
        """The kinds of file that a provider's rejection is about, if it is about any."""
        kinds = {each.kind for each in self.shown.values()}
        if "document" in kinds and _OF_DOCUMENTS.search(str(error)):
            return {"document"}
        return kinds if _OF_IMAGES.search(str(error)) else set()

    def _with_notes(self, message: ChatMessage) -> ChatMessage:
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, Attached) and (note := self._note_for(part, in_result=False)):
                part = Prose(note)
            elif isinstance(part, ToolResult) and part.files:
                notes = [(each, self._note_for(each, in_result=True)) for each in part.files]
                text = "\n".join([part.text, *(note for _, note in notes if note)])
                part = replace(part, text=text, files=tuple(f for f, note in notes if not note))
            parts.append(part)
        return message.with_parts(parts)

    def _note_for(self, part: Attached, *, in_result: bool) -> str:
        """Why the file is not shown here, or nothing if it is."""
        file = part.file
        if file.id in self.shown:
            return f"{part.label} It is shown above."
        if self._ctx.offline and file.id in self.reasons:
            why = self.reasons[file.id]
        elif file.id not in self._ctx.artifacts:
            why = "it is no longer stored"
        elif part.kind in self._refused:
            why = "your provider refused it"
        elif not _takes(self._model, file.media_type, in_result):
            why = f"you cannot read {file.media_type} here"
        elif file.id not in self._latest:
            why = f"only the latest {_MOST[part.kind]} of its kind are shown"
        else:
            self.shown[file.id] = part
            return ""
        self.unseen.append(part)
        self.reasons[file.id] = why
        return f"{part.label} You cannot see it, since {why}. Say so, and do not guess at it."

    def _blocks(self, part: Part) -> list[Block]:
        block = part.block()
        if isinstance(part, Attached):
            return [block, self._media(part)]
        if isinstance(part, ToolResult):
            block["toolResult"]["content"] += map(self._media, part.files)
        return [block]

    def _media(self, part: Attached) -> Block:
        # The file may have been evicted from the store while the call waited for a throttle.
        if (file := part.file).id not in self._ctx.artifacts:
            return {"text": "It is no longer stored."}
        data = self._ctx.artifacts.read(file)
        if file.media_type == PDF:
            # By its id, since Bedrock allows few characters in a name, and no name twice.
            return Document("pdf", file.id, data).block()
        return Image(file.media_type.removeprefix("image/"), data).block()


def _latest_of_each_kind(files: Sequence[Attached]) -> set[str]:
    kinds = {each.file.id: each.kind for each in reversed(files)}
    return {
        id
        for kind, most in _MOST.items()
        for id in [id for id in kinds if kinds[id] == kind][:most]
    }


def _takes(model: Model, media_type: str, in_result: bool) -> bool:
    """Whether the model should accept this type of file. Its provider can still refuse it."""
    accepted = model.model_info.capabilities.accepted_mime_types
    listed = accepted is None or any(fnmatchcase(media_type, kind.lower()) for kind in accepted)
    by_protocol = getattr(model, "takes_file", None)
    return listed and (by_protocol is None or by_protocol(media_type, in_result))
