"""Where a session that is a fork comes from."""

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


class EarlierEffect(msgspec.Struct, frozen=True, array_like=True):
    subject: str
    effect: str | None
    line: str


class Lineage(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is stored of a fork. `root` is the first session of its line.

    `entries` of its first own turn were copied. `effects` are those of all its ancestors.
    """

    fork: Fork
    root: str
    entries: int = 0
    pins: dict[str, object] = {}
    request_changed: bool = False
    effects: tuple[EarlierEffect, ...] = ()

    def warning(self, subject: str, effect: str | None) -> list[str]:
        """What a person is told before this session changes anything."""
        alike = [each for each in self.effects if (each.subject, each.effect) == (subject, effect)]
        lasting = [each for each in self.effects if each.effect == "irreversible"]
        found = list(dict.fromkeys([*reversed(lasting), *reversed(alike)]))
        lines = [f"Already, by its parent: {each.line}" for each in found[:_MAX_SHOWN]]
        lines += [f"And {len(found) - _MAX_SHOWN:,} more."] * (len(found) > _MAX_SHOWN)
        return [
            "This session is a fork, and the call would really run.",
            *(
                lines
                or ["Its parent had made no such call when it was forked, but may have since."]
            ),
            *["It declares no effect. One declared read_only runs without asking."] * (not effect),
        ]
