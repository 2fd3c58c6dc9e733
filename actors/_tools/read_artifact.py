"""How a model is pointed to text that was too bulky to show it, and the tool that reads it."""

import re
from itertools import islice
from typing import Annotated

from msgspec import Meta

from weir.bus import Artifact, CapExceeded, Context, Message
from weir.bus.lowlevel import clip

from .._attachments import ARTIFACT_ID
from .._content import label_of
from .convert import tool

_MAX_MATCHES = 20
_AROUND = 120
_PAGE_BYTES = 8_000


class PassedOn(Message):
    """A request whose agent is to pass its references on, and gets no tool to read them."""


def names_artifact(text: str, ctx: Context) -> bool:
    """Whether `text` holds the id of stored text. A model may word a reference in any way."""
    stored = (id for id in ARTIFACT_ID.findall(text) if id in ctx.artifacts)
    return any(ctx.artifacts.attachment(id) is None for id in stored)  # a file is shown as it is


def store(text: str, ctx: Context, *, evictable: bool) -> Artifact | None:
    """Store `text`, or return `None` if the session's store is full, which must not end a run."""
    try:
        return ctx.artifacts.put(text, evictable=evictable)
    except CapExceeded:
        return None


def excerpt(text: str, max_bytes: int, ctx: Context, *, evictable: bool = False) -> str:
    """`text` if it fits. Otherwise its start, with the artifact and the offset to read on from."""
    if (shown := clip(text, max_bytes)) is text:
        return text
    whole = store(text, ctx, evictable=evictable)
    return start_of(whole, text, max_bytes) if whole else shown


def start_of(whole: Artifact, text: str, max_bytes: int) -> str:
    """Cut `text`, which is how `whole` begins, and say where to read on."""
    shown = clip(text, max_bytes - len(f" {_pointer(whole, whole.chars)}"))
    return f"{shown} {where_the_rest_is(shown, whole)}"


def where_the_rest_is(shown: str, whole: Artifact | None) -> str:
    """Tell a model how to read the rest of `shown`, which was cut at its last "…"."""
    if whole is None:
        return "This is only the start. The rest did not fit in the session's store."
    return _pointer(whole, _chars_kept(shown))


def _pointer(whole: Artifact, start: int) -> str:
    return f"The whole is artifact {whole.id}, {whole.chars} chars. Read on from start={start}."


def _chars_kept(clipped: str) -> int:
    return len(clipped.rpartition("…")[0])


@tool(effect="read_only", concurrency=8)
async def read_artifact(
    ctx: Context,
    id: str,
    start: Annotated[int, Meta(ge=0)] = 0,
    chars: Annotated[int, Meta(ge=1, le=_PAGE_BYTES)] = 4_000,
    search: Annotated[str, Meta(max_length=200)] = "",
) -> str:
    """Read stored text by its artifact id: `chars` characters from `start`.

    With `search`, list the places after `start` that hold this text instead, in any case.
    """
    if file := ctx.artifacts.attachment(id):
        return label_of(file)  # a result that names a file shows it
    text = ctx.redact(ctx.artifacts[id])  # before the cut, since half a secret cannot be found
    if not search:
        part = clip(text[start : start + chars].encode(errors="replace").decode(), _PAGE_BYTES)
        end = start + (len(part) if text.startswith(part, start) else _chars_kept(part))
        return f"Artifact {id}, characters {start} to {end} of {len(text)}:\n{part}"
    pattern = re.compile(re.escape(search), re.IGNORECASE)
    matches = list(islice(pattern.finditer(text, start), _MAX_MATCHES + 1))
    lines = [
        f"at {m.start()}: {text[max(m.start() - _AROUND, 0) : m.end() + _AROUND]!r}"
        for m in matches[:_MAX_MATCHES]
    ]
    if len(matches) > _MAX_MATCHES:
        lines.append(f"There are more. Search again with start={matches[-1].start()}.")
    return "\n".join([f"Artifact {id}, search for {search!r}:", *(lines or ["No match."])])
