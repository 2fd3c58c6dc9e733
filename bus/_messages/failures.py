"""What an exception says, and what is left of it after it crosses a boundary."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from ..errors import WeirError
from .text import clip, size_of

_MAX_FACTS = 8
_FACT_BYTES = 64
_WARNING = " [Irreversible steps so far: "
_WARNING_BYTES = 2_000


def is_crash(error: BaseException) -> bool:
    """Whether an exception is a failure, and not this task's cancellation.

    A `CancelledError` in a task that was not cancelled comes from some other future, and counts.
    """
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    return isinstance(error, Exception)


def first_cause(error: BaseException) -> BaseException:
    """Look through the groups that task groups wrap around an exception."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def text_of(error: BaseException) -> str:
    """`str(error)`, safe to encode even if it holds lone surrogates or `__str__` is broken."""
    try:
        return str(error).encode(errors="replace").decode()
    except Exception:
        return "(its text cannot be printed)"


def with_warning(text: str, irreversible: Sequence[str], cap: int) -> str:
    """Add the irreversible steps to an error's text, within `cap`, since its reader may retry."""
    if not irreversible:
        return clip(text, cap)
    warning = clip(_WARNING + "; ".join(irreversible), min(cap * 2 // 3, _WARNING_BYTES) - 1) + "]"
    return clip(text.partition(_WARNING)[0], cap - size_of(warning)) + warning


def capped_copy(
    error: WeirError, cap: int, redact: Callable[[str], str], irreversible: Sequence[str]
) -> WeirError:
    """Copy an error without its traceback, causes or bulky attributes, which would bypass the cap.

    If its class cannot be printed without them, the copy has the nearest base class that can.
    """
    text, facts, room = with_warning(redact(text_of(error)), irreversible, cap), {}, _FACT_BYTES
    for name, value in islice(vars(error).items(), _MAX_FACTS):
        value = redact(value) if isinstance(value, str) else value
        small = isinstance(value, int | float | str) and len(ascii(value)) <= room
        room -= len(ascii(value)) if small else 0
        if not name.startswith("__"):
            facts[name] = value if small else None
    for cls in type(error).__mro__:
        with suppress(Exception):
            if issubclass(cls, WeirError):
                copy = cls.__new__(cls)
                copy.args = (text,)
                vars(copy).update(facts)
                if size_of(str(copy)) <= cap and redact(str(copy)) == str(copy):
                    return copy
    return WeirError(text)


def tells_of_effects(text: str) -> bool:
    """Whether this is the text of an error that came after an irreversible step."""
    return _WARNING in text
