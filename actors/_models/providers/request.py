"""A request to a provider, and the quirks of servers that show only when one is rejected."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from ..failures import diagnose
from .settings import applied, merged

T = TypeVar("T")
Json = dict[str, Any]

# Arguments of the SDKs' `create` methods that are not fields of the body.
_OPTIONS = ("extra_query", "timeout", "user_profile_id", "workspace_id")


@dataclass(frozen=True)
class Request:
    """`declared` holds the fields of `body` that the user chose, which no quirk may change."""

    body: Json
    headers: Json = field(default_factory=dict)
    options: Json = field(default_factory=dict)
    declared: Json = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Mapping[str, Any], params: Json | None, settings: Json) -> Self:
        """From the arguments of an SDK's `create`, which hold Strands' `params` already."""
        body, settings = dict(arguments), dict(settings)
        options = {name: body.pop(name) for name in _OPTIONS if name in body}
        headers = merged(
            body.pop("extra_headers", {}) or {}, settings.pop("extra_headers", {}) or {}
        )
        extra = body.pop("extra_body", None) or {}
        declared = merged({**(params or {}), **extra}, settings)
        return cls(applied(body | extra, settings), applied({}, headers), options, declared)

    def changed(self, **fields: Any) -> Self:
        """With these fields laid over the body. `None` removes one."""
        return replace(self, body=applied(self.body, fields))

    def for_sdk(self) -> Json:
        """Pass the body as `extra_body`, which the SDKs send as it is instead of copying it."""
        return {"extra_body": self.body, "extra_headers": self.headers, **self.options}


@dataclass(frozen=True)
class Quirk:
    """A change to make to a request that a server rejects with words that match `complaint`.

    A `lasting` quirk is a property of the model, so every later request is patched from the start.
    Any other is caused by one conversation, so only the rejected request is patched.
    """

    complaint: str
    patch: Callable[[Request], Request]
    lasting: bool = True

    def mend(self, request: Request) -> Request:
        patched = self.patch(request)
        return patched if _keeps(request.declared, request.body, patched.body) else request


class Quirks:
    """The quirks that a model may have, and those that it has shown."""

    def __init__(self, possible: Sequence[Quirk]) -> None:
        self._possible = possible
        self._shown: set[tuple[str, Quirk]] = set()

    async def send(self, request: Request, post: Callable[[Request], Awaitable[T]]) -> T:
        """Post `request`, and again after each rejection that a quirk explains, once for each."""
        model, untried, used = request.body["model"], [], []
        for quirk in self._possible:
            if (model, quirk) in self._shown:
                request = quirk.mend(request)
            else:
                untried.append(quirk)
        while True:
            try:
                response = await post(request)
            except Exception as error:
                found = next((q for q in untried if _explains(q, error, request)), None)
                if found is None:
                    raise
                untried.remove(found)
                used.append(found)
                request = found.mend(request)
            else:
                # Only now is it known that the patches were what the server wanted.
                self._shown.update((model, quirk) for quirk in used if quirk.lasting)
                return response


def _explains(quirk: Quirk, error: Exception, request: Request) -> bool:
    return (
        diagnose(error).status in (400, 422)
        and re.search(quirk.complaint, str(error), re.IGNORECASE) is not None
        and quirk.mend(request) != request
    )


def _keeps(declared: object, before: object, after: object) -> bool:
    if isinstance(declared, dict) and isinstance(before, dict) and isinstance(after, dict):
        return all(_keeps(declared[key], before.get(key), after.get(key)) for key in declared)
    return before == after
