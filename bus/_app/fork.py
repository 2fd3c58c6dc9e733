"""Where a session that is a fork comes from."""

from functools import cached_property

import msgspec

_MAX_SHOWN = 10


class Fork(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a forked session parted from its parent, and what it changed. `ctx.fork` gives it."""

    parent: str
    """The id of the session that was copied."""
    turn: int
    """The number of the turn in which they parted."""
    step: str = ""
    """The path of the first step that was not copied, or empty for the start of the turn."""
    model: str | None = None
    """The id of the model that the fork's agents use, or `None` if they use their own."""
    instructions: dict[str, str] = {}
    """The instructions that replace those of the agents named."""


class EarlierCall(msgspec.Struct, frozen=True, array_like=True):
    """A call that was not read-only, made by one of a fork's ancestors.

    `digest` is a digest of its input, `pins` a digest of its pins, and `key` its idempotency key.
    `line` describes it for a person.
    """

    subject: str
    effect: str | None
    path: str
    digest: str
    pins: str
    key: str
    line: str


class Lineage(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """All that is stored about a fork's ancestry.

    `root` is the id of its earliest ancestor. `copied` has the turns that were copied whole, each
    with the fork in which it ran, if any. `entries` is how many entries were copied of the turn
    that goes on. `calls` are those of all its ancestors.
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
        """The idempotency key of the ancestor's call that this one repeats, or empty if none."""
        return self._keys.get((path, digest, pins), "")

    @cached_property
    def _keys(self) -> dict[tuple[str, str, str], str]:
        """The oldest call wins, because a fork does not record that it used an ancestor's key."""
        repeatable = (each for each in reversed(self.calls) if each.effect == "idempotent")
        return {(each.path, each.digest, each.pins): each.key for each in repeatable}

    def warning(self, subject: str, effect: str | None, digest: str) -> list[str]:
        """The lines for a person who is asked to approve a fork's call.

        They list the ancestors' calls, first those with equal arguments and then the latest.
        """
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
