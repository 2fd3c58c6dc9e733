"""What HTTP requests carry, and reading it within a limit."""

import re
from typing import Annotated, Any, TypeVar

import anyio
import msgspec
from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from weir.bus import BusLimits, CapExceeded, File, SchemaViolation
from weir.bus._internal import Decision, problem_and_path

from .._commands.terms import BadBody

T = TypeVar("T")

MAX_WAIT_S = 60
MAX_KEY_CHARS = 255
_JSON = "application/json"
_PAGING = ("cursor", "limit")
_READ_S = 30
_ENVELOPE_BYTES = 4_096


class Upload(msgspec.Struct, forbid_unknown_fields=True):
    """An image or a PDF, in base64. Its type is read from its bytes."""

    data: bytes
    name: str = ""


class Send(msgspec.Struct, forbid_unknown_fields=True):
    request: msgspec.Raw
    attachments: list[Upload] = []

    @property
    def files(self) -> list[File]:
        return [File(each.data, each.name) for each in self.attachments]


class Start(Send):
    """The service decides which `pins` a caller can set, and the most that a `budget` can be."""

    pins: dict[str, Any] = {}
    budget: dict[str, Annotated[float, Meta(ge=0)]] = {}


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    """`value` is the answer to a question, or the result of an effect that happened."""

    decision: Decision
    value: Any = None
    note: str = ""


def room_for_files(limits: BusLimits) -> int:
    """The bytes that a body may need for attachments: base64, names, and any escaped slashes."""
    return limits.max_attachments * (limits.max_attachment_bytes * 3 // 2 + _ENVELOPE_BYTES)


async def read(request: Request, kind: type[T], cap: int, for_files: int = 0) -> T:
    """Read and decode a JSON body, within a size limit.

    A boundary's cap applies to compact JSON, which a client's escapes can make three times as long.
    """
    limit, body = 3 * cap + _ENVELOPE_BYTES + for_files, bytearray()
    allowed = f"{cap:,} bytes" + f", and {for_files:,} for attachments" * bool(for_files)
    too_large = CapExceeded(f"The body is too large for its cap of {allowed}. Shorten it.")
    length = request.headers.get("content-length", "")
    if length.isdecimal() and (len(length) > 18 or int(length) > limit):
        raise too_large
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != _JSON:
        raise HTTPException(415, f"Send JSON, with Content-Type: {_JSON}.")
    try:
        with anyio.fail_after(_READ_S):
            async for chunk in request.stream():
                if len(body) + len(chunk) > limit:
                    raise too_large
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive whole. Send it again.") from None
    try:
        return msgspec.json.decode(bytes(body).removeprefix(b"\xef\xbb\xbf"), type=kind)
    except (ValueError, RecursionError) as error:
        problem, path = problem_and_path(error)
        raise BadBody(
            f"The body is not valid: {str(error)[:300]}.", path=path[:300], problem=problem
        ) from None


def number(text: str | None, name: str, most: float) -> float:
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18})?", text or "0") or float(text or 0) > most:
        raise SchemaViolation(f"{name} must be a number from 0 to {most:,}.")
    return float(text or 0)


def paging(request: Request) -> dict[str, Any]:
    """The cursor and the limit, if they are given. The service checks them."""
    given: dict[str, Any] = {k: v for k, v in request.query_params.items() if k in _PAGING}
    if re.fullmatch("[0-9]{1,9}", given.get("limit", "")):
        given["limit"] = int(given["limit"])
    return given


def idempotency_key(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= MAX_KEY_CHARS:
        raise SchemaViolation(f"An Idempotency-Key has 1 to {MAX_KEY_CHARS} characters.")
    return key


def path_of(error: SchemaViolation) -> str:
    """The path of the invalid field within the body. The bus's paths begin at its `request`."""
    if error.path is None or isinstance(error, BadBody):
        return error.path or ""
    return "$.request" + error.path.removeprefix("$")
