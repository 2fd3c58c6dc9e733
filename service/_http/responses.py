"""What the API and the console send back, which no cache may keep."""

from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from weir.bus import File
from weir.bus.lowlevel import encode

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    413: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


def as_json(value: object, status: int = 200, headers: Any = None) -> Response:
    headers = {**PRIVATE, **_HEADERS.get(status, {}), **(headers or {})}
    return Response(encode(value), status, headers, "application/json")


def as_file(file: File) -> Response:
    """A file that an <img> can show. A browser that navigates to it saves it, and never runs it."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return Response(file.data, headers=PRIVATE | headers, media_type=file.media_type)
