"""Every error that Weir raises, and what is left of one after it crosses a boundary."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from ._text import clip, size_of

if TYPE_CHECKING:
    from ._questions import Question

_MAX_FACTS = 8
_FACT_BYTES = 64
_WARNING = " [Irreversible steps so far: "
_WARNING_BYTES = 2_000
# By name, since every client library has classes of its own for these.
_LOST_TOUCH = re.compile(
    "Timeout|TimedOut|Deadline|Cancelled|Connection|Disconnect|Transport|Network"
)


class WeirError(Exception):
    """Base of every Weir error.

    A handler can raise a subclass of its own. The caller gets the class, the text within the
    reply cap, and those attributes that are numbers or short strings, up to 64 bytes in all.
    """


class ConfigError(WeirError):
    """An actor, a bus or a model is set up wrongly. Asking again will not help."""


class UndeclaredCall(ConfigError):
    """The receiver is not in the sender's `calls`."""


class CapExceeded(WeirError):
    """A message of `size` bytes is over a limit of `cap` bytes."""

    def __init__(self, text: str, size: int = 0, cap: int = 0) -> None:
        super().__init__(text)
        self.size = size
        self.cap = cap


class SchemaViolation(WeirError):
    """A message is not of the declared type, or holds a value that JSON cannot carry."""


class MissingPin(SchemaViolation):
    """A field is declared pinned, and nobody has set its pin."""


class ActorFailed(WeirError):
    """A handler raised an exception. Its traceback is on the `weir.bus` logger."""


class ActorDown(ActorFailed):
    """A stateful actor crashed more often than its `Restart` allows."""


class DeadlineExceeded(WeirError):
    """No reply came in time. Everything below the call has been cancelled."""


class Cancelled(WeirError):
    """The turn was cancelled, or its session was closed under it."""


class Closed(WeirError):
    """The bus, session or context is not open."""


class NotFound(WeirError):
    """There is no session, artifact or question with that id."""


class Overloaded(WeirError):
    """A mailbox is full, or the bus has all the sessions that it allows. Try again later."""


class CallCycle(WeirError):
    """A wait could never finish, or calls are nested deeper than the bus allows."""


class BudgetExceeded(WeirError):
    """The work would take `meter` over the budget of the turn or the session."""

    def __init__(self, text: str, meter: str = "") -> None:
        super().__init__(text)
        self.meter = meter


class Waiting(WeirError):
    """The turn has not failed: it goes on once a person has answered its `questions`."""

    questions: "tuple[Question, ...]" = ()


class InDoubt(Waiting):
    """An irreversible step may or may not have taken effect, and a person has to say which."""


class Denied(WeirError):
    """A person refused an approval, or declined a question."""


class Expired(Denied):
    """Nobody answered in time."""


class JournalError(WeirError):
    """The journal cannot be read or written. A session that cannot write to it is stopped."""


class Fenced(JournalError):
    """The session has been resumed elsewhere, so this copy of it is stopped."""


class Diverged(WeirError):
    """The code takes another way through a turn than it did when the turn was recorded."""


def is_crash(error: BaseException) -> bool:
    """A `CancelledError` counts too when this task was not cancelled: it is some other future's."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    return isinstance(error, Exception)


def first_cause(error: BaseException) -> BaseException:
    """Look through the groups that task groups wrap around an exception."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def may_have_acted(error: BaseException) -> bool:
    """Whether it says that an answer was lost, and not that the request was refused."""
    cause: BaseException | None = first_cause(error)
    for _ in range(8):
        if cause is None:
            break
        names = () if isinstance(cause, ConnectionRefusedError) else type(cause).__mro__
        if vars(cause).get("unsure") or any(_LOST_TOUCH.search(cls.__name__) for cls in names):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def unsure(error: WeirError) -> WeirError:
    """Mark it so, in a way that survives a boundary, which its causes do not."""
    facts = {"unsure": True, **vars(error)}
    vars(error).clear()
    vars(error).update(facts)
    return error


def text_of(error: BaseException) -> str:
    """`str(error)`, safe to encode even if it holds lone surrogates or `__str__` is broken."""
    try:
        return str(error).encode(errors="replace").decode()
    except Exception:
        return "(its text cannot be printed)"


def with_warning(text: str, irreversible: Sequence[str], cap: int) -> str:
    """Say what cannot be undone, within `cap`, since whoever gets an error is likely to retry."""
    if not irreversible:
        return clip(text, cap)
    warning = clip(_WARNING + "; ".join(irreversible), min(cap * 2 // 3, _WARNING_BYTES) - 1) + "]"
    return clip(text.partition(_WARNING)[0], cap - size_of(warning)) + warning


def capped_copy(
    error: WeirError, cap: int, hide: Callable[[str], str], irreversible: Sequence[str]
) -> WeirError:
    """A copy with no traceback, cause or bulky attribute, since each is a way round the cap.

    A class that cannot do without them gives way to the nearest base that can.
    """
    text, facts, room = with_warning(hide(text_of(error)), irreversible, cap), {}, _FACT_BYTES
    for name, value in islice(vars(error).items(), _MAX_FACTS):
        value = hide(value) if isinstance(value, str) else value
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
                if size_of(str(copy)) <= cap and hide(str(copy)) == str(copy):
                    return copy
    return WeirError(text)
