"""The messages between an agent and its model, as ordered, typed parts.

Journals hold these classes, so each part has a fixed tag, and a field can only be added, with a
default. Strands' models and hooks take the same content as dictionaries, called blocks here.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from weir.bus import Attachment

T = TypeVar("T")

CHARS_PER_TOKEN = 3
IMAGE_TOKENS = 1_600  # providers scale a larger image down to about this
PDF = "application/pdf"

Block: TypeAlias = dict[str, Any]

_to_json = json.JSONEncoder(default=repr, check_circular=False).encode  # reasoning can be bytes


class cached(Generic[T]):
    """`functools.cached_property` without the lock, which is most of its cost in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: object = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


class _Part(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Prose(_Part, frozen=True, tag="prose"):
    text: str
    phase: str = ""
    """OpenAI's models mark their text as "commentary" or as the "final_answer"."""
    understood: str = ""
    """The JSON that the text stands for, if a typed reply was wanted."""

    def block(self) -> Block:
        return {"text": self.text, "phase": self.phase} if self.phase else {"text": self.text}


class Injected(_Part, frozen=True, tag="injected"):
    """Text that a plugin adds to a user's message. A model reads it only in the latest one."""

    text: str
    source: str

    def block(self) -> Block:
        return {"injected": {"text": self.text, "source": self.source}}


class Reasoning(_Part, frozen=True, tag="reasoning"):
    """A model's reasoning. Providers sign or encrypt it, and want it back exactly as it came."""

    text: str = ""
    signature: str | None = None
    redacted: bytes = b""
    provider_data: dict[str, Any] | None = None

    def block(self) -> Block:
        signed = {} if self.signature is None else {"signature": self.signature}
        content: Block = (
            {"redactedContent": self.redacted}
            if self.redacted
            else {"reasoningText": {"text": self.text, **signed}}
        )
        if self.provider_data:
            content["providerData"] = self.provider_data
        return {"reasoningContent": content}


class Image(_Part, frozen=True, tag="image"):
    format: str
    data: bytes

    def block(self) -> Block:
        return {"image": {"format": self.format, "source": {"bytes": self.data}}}


class Document(_Part, frozen=True, tag="document"):
    format: str
    name: str
    data: bytes

    def block(self) -> Block:
        source = {"bytes": self.data}
        return {"document": {"format": self.format, "name": self.name, "source": source}}


class Attached(_Part, frozen=True, tag="attached"):
    """An image or a PDF among the session's artifacts. Hooks and spans get only its label."""

    file: Attachment
    tokens: int

    @property
    def kind(self) -> str:
        return "document" if self.file.media_type == PDF else "image"

    @property
    def chars(self) -> int:
        return self.tokens * CHARS_PER_TOKEN

    @property
    def label(self) -> str:
        return label_of(self.file)

    def block(self) -> Block:
        return {"text": self.label}


def label_of(file: Attachment) -> str:
    return f"[Attached: {file.name!r}, {file.media_type}, artifact {file.id}]"


class Directive(_Part, frozen=True, tag="directive"):
    """A block that a hook addresses to the provider, such as a cache point."""

    content: Block

    def block(self) -> Block:
        return self.content


class ToolUse(_Part, frozen=True, tag="tool_use"):
    """A tool call as the model wrote it, which is also the form that is sent back to the model."""

    id: str
    name: str
    arguments: dict[str, Any] = {}
    signature: str | None = None
    understood: dict[str, Any] | None = None
    """The arguments with the model's habits undone, such as a number in quotes."""
    unreadable: str = ""
    """The text that the model wrote as the arguments, if it is not a JSON object."""
    problem: str = ""
    """Why the call must not run, in words for the model. It is empty if the call can run."""

    @property
    def input(self) -> dict[str, Any]:
        return self.arguments if self.understood is None else self.understood

    def block(self) -> Block:
        signed = {} if self.signature is None else {"reasoningSignature": self.signature}
        use = {"toolUseId": self.id, "name": self.name, "input": self.arguments}
        return {"toolUse": {**signed, **use}}


class ToolResult(_Part, frozen=True, tag="tool_result"):
    id: str
    text: str
    ok: bool
    fleeting: bool = False
    """Whether the next result of its kind will replace it, so that it is not worth caching."""
    files: tuple[Attached, ...] = ()

    def block(self) -> Block:
        status, content = "success" if self.ok else "error", [{"text": self.text}]
        return {"toolResult": {"toolUseId": self.id, "status": status, "content": content}}


Part: TypeAlias = (
    Prose | Injected | Reasoning | Image | Document | Attached | Directive | ToolUse | ToolResult
)


def part_of(block: Mapping[str, Any]) -> Part | None:
    """The part that a block stands for, or `None` if there is no such part."""
    match block:
        case {"text": str(text)}:
            return Prose(printable(text), block.get("phase", ""))
        case {"injected": {"text": str(text), "source": str(source)}}:
            return Injected(printable(text), source)
        case {"reasoningContent": dict(content)}:
            written, data = content.get("reasoningText", {}), content.get("providerData")
            redacted = content.get("redactedContent", b"")
            return Reasoning(written.get("text", ""), written.get("signature"), redacted, data)
        case {"image": {"format": str(kind), "source": {"bytes": bytes(data)}}}:
            return Image(kind, data)
        case {"document": {"format": str(kind), "name": name, "source": {"bytes": bytes(data)}}}:
            return Document(kind, name, data)
        case {"cachePoint": _} | {"guardContent": _}:
            return Directive(dict(block))
        case {"toolUse": {"toolUseId": str(id), "name": str(name), "input": dict(given)} as use}:
            return ToolUse(id, name, given, use.get("reasoningSignature"))
    return None


class ChatMessage(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    origin: str = ""
    """The model that wrote it, or whose calls it answers. Only that one is sent its signatures."""
    prefix: str = ""
    """A digest of all that the model had been sent, if its thinking is valid only after that."""

    @classmethod
    def from_user(cls, *texts: str) -> "ChatMessage":
        return cls("user", tuple(map(Prose, texts)))

    @cached
    def uses(self) -> tuple[ToolUse, ...]:
        return tuple([part for part in self.parts if isinstance(part, ToolUse)])

    @cached
    def blocks(self) -> list[Block]:
        return [part.block() for part in self.parts]

    @cached
    def files(self) -> tuple[Attached, ...]:
        in_results: list[Attached] = []
        own: list[Attached] = []
        for part in self.parts:
            if isinstance(part, ToolResult):
                in_results += part.files
            elif isinstance(part, Attached):
                own.append(part)
        return (*in_results, *own)

    @cached
    def size_and_checksum(self) -> tuple[int, int]:
        """Both are computed at once, because most of the work for either is encoding the JSON."""
        text = _to_json(self.for_strands())
        return len(text), zlib.crc32(text.encode())

    @cached
    def chars(self) -> int:
        size, files = self.size_and_checksum[0], self.files
        return size + sum(each.chars for each in files) if files else size

    @cached
    def digest(self) -> str:
        return digest_of(self.for_strands())

    @cached
    def fleeting(self) -> bool:
        """Whether a later request will have replaced a part, so that it is not worth caching."""
        return any(getattr(part, "fleeting", False) for part in self.parts)

    @cached
    def is_sendable(self) -> bool:
        """Whether it can be sent as it is: it has no injected text, and more than reasoning."""
        kinds = set(map(type, self.parts))
        return Injected not in kinds and bool(kinds - {Reasoning})

    @property
    def answer(self) -> list[Prose]:
        """Its prose without the commentary, unless commentary is all that there is."""
        prose = [part for part in self.parts if isinstance(part, Prose)]
        return [part for part in prose if part.phase != "commentary"] or prose

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.answer).strip()

    def with_parts(self, parts: Iterable[Part]) -> "ChatMessage":
        same = (parts := tuple(parts)) == self.parts
        return self if same else replace(self, parts=parts)

    def for_strands(self) -> Any:
        return {"role": self.role, "content": list(self.blocks)}


class ModelResponse(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model's message, with its stop reason and usage. `input_tokens` includes cached ones."""

    message: ChatMessage
    stop: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


def chars_of(value: object) -> int:
    return len(_to_json(value))


def checksum_of(value: object) -> int:
    return zlib.crc32(msgspec.json.encode(value, enc_hook=repr))


def digest_of(value: object) -> str:
    return hashlib.sha256(_to_json(value).encode()).hexdigest()[:16]


def chars_of_messages(messages: Iterable[ChatMessage]) -> int:
    """Equal to `chars_of` the whole list plus its files' sizes, but from cached figures."""
    return sum([message.chars + len(", ") for message in messages])


def printable(text: str) -> str:
    """Replace lone surrogates, which no encoder takes."""
    if text.isascii():
        return text
    mended = text.encode(errors="replace").decode()
    return text if mended == text else mended  # the original, so that a page is not held twice
