"""Images and documents: a file's bytes, the reference that crosses in their place, and its type."""

import hashlib
import re
from dataclasses import dataclass

from ..errors import SchemaViolation
from .message import Message

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "application/pdf": re.compile(rb"%PDF-"),
}
MEDIA_TYPES = tuple(_SIGNATURES)
"""The types of file that every model provider takes."""

_MAX_NAME_CHARS = 100


@dataclass(frozen=True, repr=False)
class File:
    """An image or a PDF, to attach to a request or to return from a tool.

    Its type is read from its bytes, and never from its name.
    """

    data: bytes
    """The file's bytes."""
    name: str = ""
    """The name that people and models are shown. If it is empty, one is made from the file's id."""

    def __post_init__(self) -> None:
        if not (isinstance(self.data, bytes) and isinstance(self.name, str)):
            raise SchemaViolation(
                "A File takes bytes and then a name, as in File(path.read_bytes(), path.name)."
            )

    @property
    def media_type(self) -> str | None:
        """The media type, or `None` if it is not a PNG, JPEG, GIF, WebP or PDF file."""
        return next((kind for kind, start in _SIGNATURES.items() if start.match(self.data)), None)

    def __repr__(self) -> str:
        return f"File(<{len(self.data):,} bytes>, {self.name!r})"


class Attachment(Message):
    """A reference to an image or a PDF in the session's store. `size` is in bytes."""

    id: str
    """The file's id in the session's store."""
    name: str
    """The file's name, without folders or control characters."""
    media_type: str
    """The type that was read from its bytes, such as `image/png`."""
    size: int
    """Its size in bytes."""
    sha256: str
    """The SHA-256 digest of its bytes, in hex."""


def reference_to(file: File, session_id: str) -> Attachment:
    """The id depends only on the session and the bytes, so a file that comes twice is kept once."""
    digest, kind = hashlib.sha256(file.data).hexdigest(), file.media_type or ""
    id = hashlib.sha256(b"\xff".join([session_id.encode(), digest.encode()])).hexdigest()[:12]
    name = plain_name(file.name) or f"{id}.{kind.partition('/')[2]}"
    return Attachment(id, name, kind, len(file.data), digest)


def plain_name(name: str) -> str:
    """Strip folders and control characters from a name, since models and terminals show it."""
    last = re.split(r"[/\\]", name[-_MAX_NAME_CHARS:])[-1]
    return "".join(char for char in last if char.isprintable()).strip()
