"""What providers check of an image or a document, whatever form it comes in."""

import binascii
import re
from base64 import b64decode

from .answers import Fails, require
from .dialect import Json

_STARTS = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    "application/pdf": b"%PDF",
}


def checked(media_type: str, encoded: str, most: int | None = None) -> bytes:
    """The bytes, if they are what they are said to be."""
    require(media_type in _STARTS, f"unsupported image or file type: {media_type}")
    data = decoded(encoded)
    require(data.startswith(_STARTS[media_type]), f"The image or file is not {media_type}")
    require(most is None or len(data) <= most, f"image or document exceeds {most} bytes")
    return data


def decoded(encoded: str) -> bytes:
    try:
        return b64decode(encoded, validate=True)
    except binascii.Error:
        raise Fails(400, "image or file: invalid base64 data") from None


def from_url(url: str, kind: str) -> bytes:
    found = re.fullmatch(r"data:([\w/]+);base64,(.*)", url)
    if not (found and found[1].startswith(kind)):
        raise Fails(400, f"Expected a base64 data URL of the type {kind}")
    return checked(found[1], found[2])


def from_file_fields(fields: Json) -> bytes:
    require(fields.get("filename", "").endswith(".pdf"), "Missing required parameter: 'filename'")
    return from_url(fields["file_data"], "application/pdf")
