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
    """An action on a site that cannot be undone, such as placing an order.

    The browser stops the action however it is started, and then runs it as an irreversible step.
    Give `control`, `request` or both. What would be submitted is described by the keys `request`,
    `control`, `fields`, `url` and `page`.

    Questions, errors and `once` keys name a commit by its `control`, or else by its `request`, so a
    change to that text starts its keys afresh.
    """

    control: str | None = None
    """A regular expression that is searched for in the names of buttons and links, ignoring case.
    With `None`, only `request` counts.
    """
    request: str | None = None
    """A method and a path or a whole address, such as `"POST /orders/*"`, where `*` stands for any
    method or any text. With `None`, only `control` counts.
    """
    approval: Approval | None = None
    """Has a person approve it first, as for a tool. Its rule is given what would be submitted. With
    `None`, nobody is asked.
    """
    once: str | Callable[[Mapping[str, Any]], object] | None = None
    """The name of the submitted field that is its business key, or a function from what would be
    submitted to a key. It is done only once for each key. With `None`, it can be repeated.
    """
    reconcile: Callable[..., Any] | None = None
    """A function that finds out how a commit in doubt ended. It takes any of the five keys as
    parameters, and returns the result, or `None` if nothing happened. Without it, a person settles
    the doubt.
    """
    scope: str | None = None
    """The pin within which a `once` key holds across sessions. With `None`, a key holds in one
    session.
    """

    def __post_init__(self) -> None:
        Rule(self)  # so that a mistake is reported on the line that has it


class Rule:
    """A `Commit`, checked and ready to match."""

    def __init__(self, commit: Commit) -> None:
        control, request = commit.control, commit.request
        if not (control or request) or not all(
            isinstance(p, str | None) for p in (control, request)
        ):
            raise ConfigError(
                "Say what commits, as in Commit(control='place order') or "
                "Commit(request='POST /checkout/*')."
            )
        self.name: str = control or request or ""
        self._control = name_pattern(control or "(?!)", "control")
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
        """Whether it needs an approval or has a `once` key."""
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
    """The URL's path in a normal form, since servers accept many spellings of one path."""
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
