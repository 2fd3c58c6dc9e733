"""A session's bounded store for what is too bulky to cross: long text, images and documents."""

import hashlib
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Protocol, overload

import msgspec

from ..errors import CapExceeded, NotFound, SchemaViolation
from .attachments import Attachment, File, plain_name, reference_to
from .message import Artifact
from .text import shorten

_ENTRY_BYTES = 200  # bookkeeping, counted so that many tiny artifacts are bounded too
# Marks a stored file, since no UTF-8 text begins with this byte. A line with the reference follows,
# and then the file's bytes.
_FILE = b"\xff"


class Limits(Protocol):
    """The part of `BusLimits` that concerns the store."""

    @property
    def max_artifact_bytes(self) -> int: ...
    @property
    def max_attachment_bytes(self) -> int: ...
    @property
    def max_attachments(self) -> int: ...
    @property
    def attachment_types(self) -> Sequence[str]: ...


class Watcher(Protocol):
    """What is told of each use of an artifact, so that influence can be followed through it."""

    def artifact_stored(self, id: str) -> None: ...
    def artifact_read(self, id: str) -> None: ...
    def artifact_gone(self, id: str) -> None: ...


class Artifacts:
    """A session's store of bulky text and files, as `ctx.artifacts` and `session.artifacts`.

    An id is made from the session and the content, so it works only in this session.
    `id in artifacts` says whether one is held, and `artifacts[id]` gives its text, which for a file
    is a data URL.
    """

    def __init__(
        self,
        session_id: str,
        limits: Limits,
        on_put: Callable[[str, bytes, bool], None] | None,
        watcher: Watcher | None = None,
    ) -> None:
        self._session_id, self._limits = session_id, limits
        self._max_bytes = limits.max_artifact_bytes
        self._kept: dict[str, bytes] = {}
        self._evictable: dict[str, bytes] = {}
        self._kept_bytes = 0
        self._evictable_bytes = 0
        self._on_put, self._watcher = on_put, watcher
        self._has_files = False

    @overload
    def put(self, text: str, *, evictable: bool = False) -> Artifact: ...
    @overload
    def put(self, text: File, *, evictable: bool = False) -> Attachment: ...
    def put(self, text: str | File, *, evictable: bool = False) -> Artifact | Attachment:
        """Store text or a file until the session ends, and return a reference to it.

        Args:
            text: Text, which gives an `Artifact`, or a `File`, which gives an `Attachment`.
            evictable: Whether it can be dropped when room is needed. The oldest goes first.

        Raises:
            CapExceeded: There is no room, or the file is over `max_attachment_bytes`.
            SchemaViolation: The file is not of one of the bus's `attachment_types`.
        """
        if isinstance(text, File):
            attachment = self._admit(text)
            self._put(attachment.id, pack(attachment, text.data), evictable)
            return attachment
        data = text.encode(errors="surrogatepass")
        key = hashlib.sha256(self._session_id.encode() + data).hexdigest()[:12]
        self._put(key, data, evictable)
        return Artifact(key, len(text))

    @overload
    def read(self, source: Artifact | str) -> str: ...
    @overload
    def read(self, source: Attachment) -> bytes: ...
    def read(self, source: Artifact | Attachment | str) -> str | bytes:
        """Return the text of an `Artifact`, or the bytes of an `Attachment`.

        Plain text is returned as it is, so that a `Spillable` field can be read whether or not it
        was spilled.

        Raises:
            NotFound: The reference belongs to another session, or its content has been dropped.
        """
        if not isinstance(source, Attachment):
            return source if isinstance(source, str) else self[source.id]
        if not (data := self._data(source.id)).startswith(_FILE):
            raise NotFound(f"Artifact {source.id} is text, and no file. Read it as an Artifact.")
        return unpack(data)[1]

    @property
    def has_files(self) -> bool:
        """Whether the store has ever held a file.

        Until then, no text can have a file's id in it.
        """
        return self._has_files

    def attachment(self, id: str) -> Attachment | None:
        """Return the reference to the file with this id, or `None` if there is no such file."""
        data = self._kept.get(id) or self._evictable.get(id, b"")
        return _reference_in(data) if data.startswith(_FILE) else None

    def drop(self, artifact: Artifact | Attachment) -> None:
        """Remove an artifact to free its room. Dropping one that is already gone does nothing."""
        if artifact.id in self._kept:
            self._kept_bytes -= len(self._kept.pop(artifact.id)) + _ENTRY_BYTES
        elif artifact.id in self._evictable:
            self._evict(artifact.id)
        if self._watcher:
            self._watcher.artifact_gone(artifact.id)

    def __contains__(self, id: str) -> bool:
        return id in self._kept or id in self._evictable

    def __getitem__(self, id: str) -> str:
        """Return the text with this id. The text of a file is a data URL."""
        if (data := self._data(id)).startswith(_FILE):
            attachment, content = unpack(data)
            return f"data:{attachment.media_type};base64,{b64encode(content).decode()}"
        return data.decode(errors="surrogatepass")

    def _attach(self, files: Sequence[File | Attachment]) -> tuple[Attachment, ...]:
        """Store the files of one request: all of them, or none."""
        if not isinstance(files, list | tuple):
            raise SchemaViolation("attachments is a list, as in attachments=[File(data, name)].")
        if len(files) > (limit := self._limits.max_attachments):
            raise CapExceeded(
                f"The request has {len(files):,} attachments, over max_attachments={limit}. "
                "Send fewer at a time, or raise the limit.",
                len(files),
                limit,
            )
        attachments, new = {}, {}
        for file in files:
            attachment = self._admit(file) if isinstance(file, File) else self._known(file)
            attachments[attachment.id] = attachment
            if isinstance(file, File) and attachment.id not in self._kept:
                new[attachment.id] = pack(attachment, file.data)
        self._require_room(sum(len(data) + _ENTRY_BYTES for data in new.values()))
        for id, data in new.items():
            self._put(id, data, False)
        return tuple(attachments.values())

    def _admit(self, file: File) -> Attachment:
        limits, size = self._limits, len(file.data)
        name = repr(plain_name(file.name)) if file.name else "The file"
        if size > (limit := limits.max_attachment_bytes):
            raise CapExceeded(
                f"{name} is {size:,} bytes, over max_attachment_bytes={limit}. "
                "Send a smaller file, or raise the limit.",
                size,
                limit,
            )
        if (kind := file.media_type) not in limits.attachment_types:
            found = f"is {kind}" if kind else "is no image or PDF" if size else "is empty"
            allowed = ", ".join(limits.attachment_types) or "none"
            raise SchemaViolation(f"{name} {found}. The attachment_types are: {allowed}.")
        return reference_to(file, self._session_id)

    def _known(self, given: object) -> Attachment:
        """Look up a reference, keeping only its name, since a model or a client can forge one."""
        if not isinstance(given, Attachment):
            raise SchemaViolation(
                f"An attachment is a File or an Attachment, and not {type(given).__name__}. "
                "Write File(path.read_bytes(), path.name)."
            )
        if (stored := self.attachment(given.id)) is None:
            raise _missing(given.id)
        return msgspec.structs.replace(stored, name=plain_name(given.name) or stored.name)

    def _ids(self) -> set[str]:
        return {*self._kept, *self._evictable}

    def _data(self, id: str) -> bytes:
        if (data := self._kept.get(id, self._evictable.get(id))) is None:
            raise _missing(id)
        if self._watcher:
            self._watcher.artifact_read(id)
        return data

    def _put(self, key: str, data: bytes, evictable: bool) -> None:
        if key not in self._kept:
            self._store(key, data, evictable)
            if self._on_put:
                self._on_put(key, data, evictable)
        if self._watcher:
            self._watcher.artifact_stored(key)

    def _name_after(self, session_id: str) -> None:
        self._session_id = session_id

    def _restore(self, stored: Iterable[tuple[str, bytes, bool]], *, all_fit: bool) -> None:
        self._max_bytes = sys.maxsize if all_fit else self._max_bytes
        for artifact in stored:
            # They may not all fit, since an unfinished turn may have dropped some to make room.
            with suppress(CapExceeded):
                self._store(*artifact)

    def _clear(self) -> None:
        self._on_put = self._watcher = None
        self._kept.clear()
        self._evictable.clear()
        self._kept_bytes = self._evictable_bytes = 0

    def _require_room(self, size: int) -> None:
        if (needed := self._kept_bytes + size) > self._max_bytes:
            raise CapExceeded(
                f"The session's artifacts would take {needed:,} bytes, over "
                f"max_artifact_bytes={self._max_bytes}. Drop some, or raise it on the bus.",
                needed,
                self._max_bytes,
            )

    def _store(self, key: str, data: bytes, evictable: bool) -> None:
        self._require_room(size := len(data) + _ENTRY_BYTES)
        if key in self._evictable:
            self._evict(key)
        while self._kept_bytes + size + self._evictable_bytes > self._max_bytes:
            self._evict(oldest := next(iter(self._evictable)))
            if self._watcher:
                self._watcher.artifact_gone(oldest)
        self._has_files |= data.startswith(_FILE)
        if evictable:
            self._evictable[key] = data
            self._evictable_bytes += size
        else:
            self._kept[key] = data
            self._kept_bytes += size

    def _evict(self, key: str) -> None:
        self._evictable_bytes -= len(self._evictable.pop(key)) + _ENTRY_BYTES


def pack(attachment: Attachment, data: bytes) -> bytes:
    """A file as the store and a journal hold it."""
    return b"".join([_FILE, msgspec.json.encode(attachment), b"\n", data])


def unpack(stored: bytes) -> tuple[Attachment, bytes]:
    return _reference_in(stored), stored[stored.index(b"\n") + 1 :]


def _reference_in(stored: bytes) -> Attachment:
    return msgspec.json.decode(stored[len(_FILE) : stored.index(b"\n")], type=Attachment)


def _missing(id: str) -> NotFound:
    return NotFound(
        f"This session has no artifact {shorten(id, 40)!r}. It belongs to another "
        "session, or was dropped to make room. Fetch the content again."
    )
