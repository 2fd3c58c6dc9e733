"""Finds the session's files that a text names, and estimates the tokens that each one takes."""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from weir.bus import Attachment, Context

from ._content import IMAGE_TOKENS, PDF, Attached

ARTIFACT_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{12}(?![0-9a-f])")

_PAGE_TOKENS = 2_000  # providers send the text of each page, and a picture of it
_USUAL_PAGE_BYTES = 50_000
_MAX_INFLATED_BYTES = 4_000_000
_MAX_OBJECT_STREAMS = 200
_MAX_STREAM_BYTES = 100_000
_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z])")
_OBJECT_STREAM = re.compile(rb"/ObjStm")
_STREAM_START = re.compile(rb"stream\r?\n")


def attached(text: str, ctx: Context, given: Iterable[Attachment] = ()) -> tuple[Attached, ...]:
    """The files that were `given`, and those whose artifact ids appear anywhere in `text`."""
    files = {file.id: file for file in given}
    for id in ARTIFACT_ID.findall(text) if ctx.artifacts.has_files else ():
        if id not in files and (file := ctx.artifacts.attachment(id)):
            files[id] = file
    return tuple(Attached(file, _tokens(file, ctx)) for file in files.values())


def tokens_of(data: bytes) -> int:
    """Estimate an image's or a PDF's tokens. A budget is settled with the provider's own count."""
    if not data.startswith(b"%PDF"):
        return IMAGE_TOKENS
    return _PAGE_TOKENS * (_pages(data) or len(data) // _USUAL_PAGE_BYTES + 1)


def _tokens(file: Attachment, ctx: Context) -> int:
    has_pages = file.media_type == PDF and file.id in ctx.artifacts
    return tokens_of(ctx.artifacts.read(file)) if has_pages else IMAGE_TOKENS


def _pages(pdf: bytes) -> int:
    """Count a PDF's pages. Since PDF 1.5, page objects can be inside compressed streams."""
    pages, room = len(_PAGE.findall(pdf)), _MAX_INFLATED_BYTES
    for found in islice(_OBJECT_STREAM.finditer(pdf), _MAX_OBJECT_STREAMS):
        rest = pdf[found.end() : found.end() + _MAX_STREAM_BYTES]
        with suppress(zlib.error):  # it is encrypted, or compressed in another way
            objects = zlib.decompressobj().decompress(_STREAM_START.split(rest, 1)[-1], room)
            pages += len(_PAGE.findall(objects))
            if (room := room - len(objects)) <= 0:
                break
    return pages
