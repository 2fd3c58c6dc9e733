"""Where a session that is a fork comes from."""

from functools import cached_property

import msgspec

_MAX_SHOWN = 10


class Fork(msgspec.Struct, frozen=True, omit_defaults=True):
    """It parted from the session `parent` at the start of `turn`, or before the path `step` in it.

    `model` is the id of the model that its agents use, and `instructions` replace those of the
    agents that they name.
    """

    parent: str
    turn: int
    step: str = ""
    model: str | None = None
    instructions: dict[str, str] = {}


class EarlierCall(msgspec.Struct, frozen=True, array_like=True):
    """An ancestor's call that was not read-only. `digest` is of its input, and `pins` of those."""

    subject: str
    effect: str | None
    path: str
    digest: str
    pins: str
    key: str
    line: str


class Lineage(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """All that is stored of a fork. `root` is the first session of its line.

    `copied` has the turns that were copied whole, each with the fork in which it ran, if any. Of
    the turn that goes on, the first `entries` were copied. `calls` are those of all its ancestors.
    """

    fork: Fork
    root: str
    copied: dict[int, Fork | None] = {}
    entries: int = 0
    pins: dict[str, object] = {}
    request_changed: bool = False
    calls: tuple[EarlierCall, ...] = ()

    def fork_in(self, turn: int) -> Fork | None:
        return self.copied.get(turn, self.fork)

    def key_for(self, path: str, digest: str, pins: str) -> str:
        """That of the ancestor's call which an idempotent one is just another try of, if any."""
        return self._keys.get((path, digest, pins), "")

    @cached_property
    def _keys(self) -> dict[tuple[str, str, str], str]:
        """The oldest counts, since a fork's record of a call does not say whose key it had."""
        repeatable = (each for each in reversed(self.calls) if each.effect == "idempotent")
        return {(each.path, each.digest, each.pins): each.key for each in repeatable}

    def warning(self, subject: str, effect: str | None, digest: str) -> list[str]:
        """What a person is told: first the calls with equal arguments, and then the latest."""
        found = {
            each.line: each.digest == digest
            for each in reversed(self.calls)
            if each.digest == digest
            or each.effect == "irreversible"
            or (each.subject, each.effect) == (subject, effect)
        }
        lines = [
            f"Its parent made {'this same call' if found[line] else 'another call'}: {line}"
            for line in sorted(found, key=found.__getitem__, reverse=True)[:_MAX_SHOWN]
        ]
        lines += [f"And {len(found) - _MAX_SHOWN:,} more."] * (len(found) > _MAX_SHOWN)
        return [
            "This session is a fork, and the call would really run.",
            *(
                lines
                or ["Its parent had made no such call when it was forked, but may have since."]
            ),
            *["It declares no effect. One declared read_only runs without asking."] * (not effect),
        ]
