"""An exception as a journal keeps it: its class, its text and a few small attributes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Self

import msgspec

from .._messages.failures import first_cause, text_of
from .._messages.text import clip
from ..errors import WeirError

_TEXT_BYTES = 64_000
_MAX_FACTS, _FACT_CHARS = 8, 200


class StoredFailure(msgspec.Struct, omit_defaults=True):
    kind: str
    text: str
    facts: dict[str, bool | int | float | str | None] = {}
    said: str | None = None
    """What `str` gave for a `KeyError`. Release 0.1.0 did not keep it."""

    @classmethod
    def of(cls, raised: BaseException) -> Self:
        error = first_cause(raised)
        facts = {
            name: value if _is_small(value) else None
            for name, value in islice(vars(error).items(), _MAX_FACTS)
            if not name.startswith("__")
        }
        text = clip(text_of(error), _TEXT_BYTES)
        # The text of a KeyError is the repr of its key, so both the key and the text are kept.
        if isinstance(error, KeyError):
            key = error.args[0] if len(error.args) == 1 and _is_small(error.args[0]) else text
            return cls(_name_of(type(error)), str(key), facts, text)
        return cls(_name_of(type(error)), text, facts)

    def rebuild(self) -> BaseException:
        """Make an exception with the recorded class and text, so that a model is told the same.

        Nothing is imported, and no constructor is run. If the class is gone, a new one of the same
        name stands in for it.
        """
        module, _, name = self.kind.partition(":")
        named = (kind for kind in _below(BaseException) if kind.__qualname__ == name)
        found = next((kind for kind in named if _name_of(kind) == self.kind), None)
        words = self.text if self.said is None else self.said
        traits = {"__module__": module, "__qualname__": name, "__str__": lambda _: words}
        with suppress(Exception):
            if found and (str(error := self._as(found)) == words or self._is_old_key_error):
                return error
        with suppress(Exception):
            return self._as(type(name.rpartition(".")[2], (found or Exception,), traits))
        return self._as(type(name.rpartition(".")[2], (Exception,), traits))

    @property
    def _is_old_key_error(self) -> bool:
        return self.kind == "builtins:KeyError" and self.said is None

    def _as(self, kind: type[BaseException]) -> BaseException:
        error = kind.__new__(kind)
        error.args = (self.text,)
        vars(error).update(self.facts)
        return error

    def as_weir_error(self) -> WeirError:
        error = self.rebuild()
        return error if isinstance(error, WeirError) else WeirError(self.text)


def _is_small(value: object) -> bool:
    plain = type(value) in (bool, int, float, str)
    return plain and len(ascii(value)) <= _FACT_CHARS and "\\ud" not in ascii(value)


def _name_of(kind: type) -> str:
    """A class's stored name.

    Weir's own go by their package, so that they can move between files.
    """
    module = kind.__module__
    if module.startswith("weir."):
        module = ".".join(module.split(".")[:2])
    return f"{module}:{kind.__qualname__}"


def _below(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    for subclass in reversed(type.__subclasses__(kind)):
        yield from _below(subclass)
    yield kind
