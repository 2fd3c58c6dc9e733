"""The state of users' own objects: stateful actors, dependencies and resources."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import anyio
from msgspec import Raw

from .._effects.codec import Codec, hints_of
from .._messages.failures import text_of
from .._messages.foreign import encode
from .._messages.secrets import Secrets
from .._messages.text import shorten
from .._runtime.state import SessionState
from ..errors import ConfigError
from .format import Checkpoint


class Checkpoints:
    """The saved state of a session's dependencies and resources, such as the page of a tab."""

    def __init__(self, session: SessionState, saved: Mapping[str, Raw]) -> None:
        self.saved = dict(saved)
        self._session, self._unrestored = session, set(saved)
        self._restoring = anyio.Lock(fast_acquire=True)

    def go_back_to(self, checkpoints: Iterable[Checkpoint]) -> None:
        """Return to a turn's checkpoints, since other turns may have run while it was parked."""
        for checkpoint in checkpoints:
            if self.saved.get(checkpoint.name) != checkpoint.saved:
                self.saved[checkpoint.name] = checkpoint.saved
                self._unrestored.add(checkpoint.name)

    async def restore(self) -> None:
        if self._unrestored:
            async with self._restoring:
                for name, thing in self._open():
                    if name in self._unrestored:
                        await restore(thing, name, self.saved[name])
                        self._unrestored.remove(name)

    def save(self) -> Iterator[tuple[str, Raw]]:
        for name, thing in self._open():
            if name not in self._unrestored:
                saved = save(thing, name, self._session.secrets, self.saved.get(name))
                self.saved[name] = saved
                yield name, saved

    def _open(self) -> list[tuple[str, object]]:
        named = [(type(thing).__name__, thing) for thing in self._session.own_deps]
        named += self._session.instances.open_resources()
        return [(name, thing) for name, thing in named if is_saveable(thing)]


def is_saveable(thing: object) -> bool:
    return hasattr(thing, "save_state") and hasattr(thing, "restore_state")


def save(thing: Any, name: str, secrets: Secrets, before: Raw | None = None) -> Raw:
    """Encode an object's state. If it equals `before`, as it mostly does, its secrets are known."""
    try:
        state = thing.save_state()
    except Exception as error:
        why = f"{type(error).__name__}: {shorten(text_of(error), 160)}"
        raise ConfigError(f"The save_state of {name} raised {why}. Mend it.") from error
    # The codec below raises these again, with a proper message.
    with suppress(TypeError, ValueError, RecursionError):
        if before is not None and Raw(encode(state)) == before:
            return before
    secrets.learn(state)
    return Codec(Any, f"The state of {name}").encode(state)


async def restore(thing: Any, name: str, data: Raw) -> None:
    """Call an object's `restore_state`, with the state decoded as the type of its parameter."""
    hints = (hint for key, hint in hints_of(thing.restore_state).items() if key != "return")
    remedy = "Have its restore_state take the old form too"
    state = Codec(next(hints, Any), f"The saved state of {name}", remedy).decode(data)
    try:
        if inspect.isawaitable(done := thing.restore_state(state)):
            await done
    except Exception as error:
        why = f"{type(error).__name__}: {shorten(text_of(error), 160)}"
        raise ConfigError(f"The restore_state of {name} raised {why}. Mend it.") from error
