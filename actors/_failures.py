"""What a provider's exception means, read without importing any provider's SDK."""

import random
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from strands.types.exceptions import ContextWindowOverflowException, ModelThrottledException

from ._response import CutStream

MAX_WAIT_S = 60.0

# Strands knows only some providers' wording; llama.cpp's, for one, stays a plain 400.
_OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_BROKEN_ARGUMENTS = "Unable to parse tool parameter JSON"  # Anthropic's SDK reads them first
_TRANSIENT_CLASSES = {"APIConnectionError", "TransportError", "ConnectionError", "HTTPClientError"}
_TRANSIENT_CODES = {"server_error", "api_error", "overloaded_error", "modelStreamErrorException"}


@dataclass(frozen=True)
class Failure:
    kind: Literal["overflow", "transient", "permanent"]
    status: int | None = None
    retry_after: float | None = None

    def wait(self, attempt: int, backoff: float) -> float:
        """Full jitter, on top of whatever the provider asked for."""
        jitter = random.uniform(0, min(backoff * 2 ** (attempt - 1), MAX_WAIT_S))
        return (self.retry_after or 0.0) + jitter

    @property
    def unbilled(self) -> bool:
        return self.kind == "overflow" or (self.status or 0) >= 400

    @property
    def remedy(self) -> str:
        if self.status in (401, 403):
            return "Check the API key"
        if self.status == 404:
            return "Check the model's name and address"
        if self.kind == "transient":
            return "Check that the provider is reachable, or try later"
        return "Check the model's settings and account"


def classify(error: BaseException) -> Failure:
    chain = list(_causes(error))
    status = next(filter(None, map(_status, chain)), None)
    if isinstance(error, ContextWindowOverflowException) or (
        status in (400, 413) and _OVERFLOW.search(str(error))
    ):
        return Failure("overflow", status)
    codes = {str(getattr(cause, "code", "")) for cause in chain}
    transient = "insufficient_quota" not in codes and (
        isinstance(error, ModelThrottledException | CutStream | TimeoutError)
        or (status is not None and (status in (408, 409, 429) or status >= 500))
        or any(
            code in str(getattr(error, "body", "")) or code in codes for code in _TRANSIENT_CODES
        )
        or _BROKEN_ARGUMENTS in str(error)
        or any(cls.__name__ in _TRANSIENT_CLASSES for cls in type(error).__mro__)
    )
    retry_after = next((s for s in map(_retry_after, chain) if s is not None), None)
    return Failure("transient" if transient else "permanent", status, retry_after)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(5):
        if error is not None:
            yield error
            error = error.__cause__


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
