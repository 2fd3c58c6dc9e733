"""What a user says commits, and how it is known by a control's name or by a request."""

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from weir.bus import Approval
from weir.bus.errors import ConfigError

from ..._tools.functions import Function
from ..._tools.policy import EffectPolicy
from ..._tools.results import ToolFailed
from .origins import origin_of
from .submissions import Submission

_METHODS = ("*", "GET", "POST", "PUT", "PATCH", "DELETE")


class NotCommitted(ToolFailed):
    """It is certain that the commit had no effect."""


@dataclass(frozen=True, kw_only=True)
class Commit:
    """Something on a site that cannot be undone, such as placing an order.

    `control` is a regular expression, which is looked for in the names of buttons and links, in any
    case. `request` is a method and an address, such as "POST /orders/*". Give either or both.

    The rest is as for a `tool` with the parameters `request`, `control`, `fields`, `url` and
    `page`, except that a `once` which is text names one of the submitted `fields`.
    """

    control: str | None = None
    request: str | None = None
    approval: Approval | None = None
    once: str | Callable[[Mapping[str, Any]], object] | None = None
    reconcile: Callable[..., Any] | None = None
    scope: str | None = None

    def __post_init__(self) -> None:
        Rule(self)  # so that a mistake is reported on the line that has it


class Rule:
    """A `Commit`, checked and ready to match."""

    def __init__(self, commit: Commit, setting: str = "control") -> None:
        control, request = commit.control, commit.request
        if not (control or request) or not all(
            isinstance(p, str | None) for p in (control, request)
        ):
            raise ConfigError(
                "Say what commits, as in Commit(control='place order') or "
                "Commit(request='POST /checkout/*')."
            )
        self.name: str = control or request or ""
        self._control = name_pattern(control or "(?!)", setting)
        self._request = _RequestPattern(request) if request else None
        self._key_field = commit.once if isinstance(commit.once, str) else ""
        if not (commit.once is None or self._key_field or callable(commit.once)):
            raise ConfigError(f"{self.name}: once is the name of a submitted field, or a function.")
        if not (commit.reconcile is None or callable(commit.reconcile)):
            raise ConfigError(f"{self.name}: reconcile is {commit.reconcile!r}. Give a function.")
        self.policy = EffectPolicy(
            "irreversible",
            commit.approval,
            self._key if self._key_field else commit.once,
            Function(commit.reconcile) if commit.reconcile else None,
            NotCommitted,
            commit.scope,
        )
        self.policy.check(self.name, Submission.__struct_fields__)

    @property
    def origin(self) -> str | None:
        """The one origin that its request is limited to."""
        return self._request.origin if self._request else None

    @property
    def has_terms(self) -> bool:
        return bool(self.policy.approval or self.policy.once)

    @property
    def names_a_request(self) -> bool:
        return self._request is not None

    def is_named(self, names: Sequence[str]) -> bool:
        return any(map(self._control.search, names))

    def is_requested(self, method: str, url: str) -> bool:
        return bool(self._request and self._request.matches(method, url))

    def _key(self, submission: Mapping[str, Any]) -> object:
        if (key := submission["fields"].get(self._key_field)) is None:
            raise NotCommitted(
                f"Nothing was sent. This can be done once for each {self._key_field!r}, "
                "and what would be submitted has no such field."
            )
        return key


def name_pattern(pattern: str, setting: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        problem = f"{pattern!r} is not a regular expression: {error}."
        raise ConfigError(problem, setting=setting) from None


def path_of(url: str) -> str:
    """In one spelling, since servers take many for the same path."""
    path = re.sub("/+", "/", unquote(urlsplit(url).path))
    return path.casefold().rstrip("/")


class _RequestPattern:
    """`*` stands for any text. The query counts only if the pattern has one."""

    def __init__(self, pattern: str) -> None:
        method, _, address = pattern.strip().partition(" ")
        self._method, address = method.upper(), address.strip()
        self.origin = origin_of(address)
        if self._method not in _METHODS or not (self.origin or re.match(r"\*|/(?!/)", address)):
            raise ConfigError(
                f"{pattern!r} is not a method and an address. Write it as 'POST /checkout/*', "
                f"with a path or a whole address. The methods are {', '.join(_METHODS)}.",
                setting="request",
            )
        # Slashes at the end are left out of paths, so "/orders/*" has to cover "/orders" too.
        path = path_of(address)
        self._paths = [_glob(path), _glob(path.removesuffix("/*"))]
        self._query = [_glob(each) for each in _parameters(address)]

    def matches(self, method: str, url: str) -> bool:
        return (
            self._method in ("*", method.upper())
            and self.origin in (None, origin_of(url))
            and any(glob.match(path_of(url)) for glob in self._paths)
            and all(any(map(glob.match, _parameters(url))) for glob in self._query)
        )


def _parameters(url: str) -> list[str]:
    return [unquote(each).casefold() for each in urlsplit(url).query.split("&") if each]


def _glob(pattern: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", pattern)))
