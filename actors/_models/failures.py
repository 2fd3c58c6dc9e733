"""What a provider's exception means, read without importing any provider's SDK."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import islice
from typing import Literal

from strands.types.exceptions import ContextWindowOverflowException, ModelThrottledException

MAX_WAIT_S = 60.0

# Strands knows only some providers' wording; llama.cpp's, for one, stays a plain 400.
_OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_BROKEN_ARGUMENTS = "Unable to parse tool parameter JSON"  # Anthropic's SDK reads them first
_CONNECTION_CLASSES = {
    "APIConnectionError",
    "ConnectionError",
    "HTTPClientError",
    "ProtocolError",  # botocore lets urllib3's errors through once a stream has begun
    "ReadTimeoutError",
    "TransportError",
}

# An error in mid-stream has no HTTP status of its own, so its code is all there is to go by.
_THROTTLED_CODES = {
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "server_is_overloaded",
    "throttlingexception",
    "too_many_requests",
}
_TRANSIENT_CODES = {
    "api_error",
    "internalserverexception",
    "malformed_model_output",
    "malformed_tool_use",
    "modelstreamerrorexception",
    "server_error",
    "serviceunavailableexception",
    "timeout_error",
    "tool_use_failed",
}


class CutStream(Exception):
    """The stream ended before the provider said that it was complete."""


class StreamError(Exception):
    """The provider reported an error inside a response that began as a success."""

    def __init__(self, message: str, code: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.code, self.status_code = code, status


@dataclass(frozen=True)
class Diagnosis:
    """Why a request failed, and what to do about it."""

    kind: Literal["overflow", "throttled", "transient", "permanent"]
    status: int | None = None
    retry_after: float | None = None

    @property
    def unbilled(self) -> bool:
        return self.kind == "overflow" or (self.status or 0) >= 400

    @property
    def remedy(self) -> str:
        if self.status in (401, 403):
            return "Check the API key"
        if self.status == 404:
            return "Check the model's name and address"
        if self.kind in ("throttled", "transient"):
            return "Check that the provider is reachable, or try later"
        return "Check the model's settings and account"


def diagnose(error: BaseException) -> Diagnosis:
    chain = list(_causes(error))
    status = next(filter(None, map(_status, chain)), None)
    codes = {code.lower() for cause in chain for code in _codes(cause)}
    retry_after = next((s for s in map(_retry_after, chain) if s is not None), None)
    if (
        isinstance(error, ContextWindowOverflowException)
        or status == 413
        or (status == 400 and _OVERFLOW.search(str(error)))
    ):
        return Diagnosis("overflow", status)
    if "insufficient_quota" in codes:  # a 429 that no wait mends
        return Diagnosis("permanent", status)
    if (
        isinstance(error, ModelThrottledException)
        or status in (429, 529)
        or codes & _THROTTLED_CODES
    ):
        return Diagnosis("throttled", status, retry_after)
    transient = (
        isinstance(error, CutStream | TimeoutError)
        or (status is not None and (status in (408, 409) or status >= 500))
        or codes & _TRANSIENT_CODES
        or _BROKEN_ARGUMENTS in str(error)
        or _is_connection_failure(error)
    )
    return Diagnosis("transient" if transient else "permanent", status, retry_after)


def connection_cause(error: BaseException) -> str:
    """Why a connection failed, or "" for any other error. The SDKs say only "Connection error."

    Only the words of the operating system or of TLS are quoted. An HTTP library's own message can
    hold a URL's query or a header, and so a key, so of its errors only the class is named.
    """
    if not _is_connection_failure(error):
        return ""
    wrapped = list(islice(_wrapped_errors(error), 8))
    for cause in wrapped:
        from_system = type(cause).__module__ in ("builtins", "socket", "ssl")
        if from_system and isinstance(cause, OSError) and cause.strerror:
            return f"{type(cause).__name__}: {cause.strerror}"
    # Under an SDK's error is that of httpx, and under that the transport's, which says the most.
    return type(wrapped[:2][-1]).__name__ if wrapped else ""


def _is_connection_failure(error: BaseException) -> bool:
    return any(cls.__name__ in _CONNECTION_CLASSES for cls in type(error).__mro__)


def _wrapped_errors(error: BaseException) -> Iterator[BaseException]:
    """Unlike `_causes`, this follows `__context__` too, where httpcore and botocore leave them."""
    while inner := error.__cause__ or error.__context__:
        # A host with several addresses gives a group, with an error for each address.
        yield (error := inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(5):
        if error is not None:
            yield error
            error = error.__cause__


def _codes(error: BaseException) -> Iterator[str]:
    yield str(getattr(error, "code", ""))
    match getattr(error, "body", None) or getattr(error, "response", None):
        case {"error": {"type": str(code)}} | {"Error": {"Code": str(code)}} | {"type": str(code)}:
            yield code


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else None


def _retry_after(error: BaseException) -> float | None:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    else:
        headers = getattr(response, "headers", {})
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds(),
    )
    for reading in readings:
        with suppress(KeyError, TypeError, ValueError):
            return max(0.0, reading())  # type: ignore[no-untyped-call]
    return None
