"""The requests that commit in a session: those that the rules name, and those of controls."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from .commits import Rule, path_of
from .origins import origin_of

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

_MAX_LEARNT = 1_000


class Target(NamedTuple):
    """Where a request goes, apart from its query, and whether it writes there."""

    writes: bool
    origin: str | None
    path: str

    @classmethod
    def of(cls, method: str, url: str) -> "Target":
        return cls(method not in SAFE_METHODS, origin_of(url), path_of(url))


class Addresses:
    """Finds the rule for a request, by its pattern or by the address of a control that it names.

    A control's address is remembered with its query, since on some sites only the query tells one
    action from another.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._learnt: dict[tuple[Target, str], Rule] = {}

    def learn(self, rule: Rule, method: str, url: str) -> None:
        self._learnt.pop(key := (Target.of(method, url), urlsplit(url).query), None)
        self._learnt[key] = rule
        if len(self._learnt) > _MAX_LEARNT:
            del self._learnt[next(iter(self._learnt))]

    def rule_for(self, method: str, url: str) -> Rule | None:
        named = (rule for rule in self.rules if rule.is_requested(method, url))
        return next(named, None) or self._learnt.get((Target.of(method, url), urlsplit(url).query))
