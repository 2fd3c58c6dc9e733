"""Every error of the bus. Each derives from `WeirError`, and names its cause and its remedy."""

import shlex
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .events import Question

__all__ = [
    "ActorDown",
    "ActorFailed",
    "BudgetExceeded",
    "CallCycle",
    "Cancelled",
    "CapExceeded",
    "Closed",
    "ConfigError",
    "DeadlineExceeded",
    "Denied",
    "Diverged",
    "Expired",
    "Fenced",
    "InDoubt",
    "JournalError",
    "KeyTaken",
    "MissingExtra",
    "MissingPin",
    "NotFound",
    "Overloaded",
    "SchemaViolation",
    "UndeclaredCall",
    "Waiting",
    "WeirError",
]


class WeirError(Exception):
    """The base of every Weir error.

    A handler can raise a subclass of its own. The caller gets a copy that has the same class, the
    text cut to the reply cap, and those attributes that are numbers or short strings, up to 64
    bytes in all.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor with the text alone, which some subclasses refuse.
        return type(self).__new__, (type(self),), {**vars(self), "args": self.args}


class ConfigError(WeirError):
    """An actor, a bus or a model is set up wrongly. Asking again will not help."""

    setting: str | None = None
    """The name of the argument at fault, or `None` if that is not known."""

    def __init__(self, *args: object, setting: str | None = None) -> None:
        super().__init__(*args)
        if setting:
            self.setting = setting


class MissingExtra(ConfigError):
    """A part of Weir is used without its optional packages. The text says how to install them."""

    def __init__(self, extra: str, cause: ImportError) -> None:
        from importlib.metadata import requires

        # The command names the packages, not the extra, so it works however Weir was installed.
        declared = (line.partition("; ") for line in requires("weir-agents") or ())
        packages = [package for package, _, marker in declared if f'"{extra}"' in marker]
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        super().__init__(f"This needs Weir's {extra!r} extra ({cause}). Run: {command}")
        self.extra = extra
        """The name of the extra that is needed."""


class UndeclaredCall(ConfigError):
    """The receiver is not in the sender's `calls`."""


class CapExceeded(WeirError):
    """A message, a file or a store is over its limit."""

    def __init__(self, text: str, size: int = 0, cap: int = 0) -> None:
        super().__init__(text)
        self.size = size
        """The measured size, in bytes. For `max_attachments` it is a number of files."""
        self.cap = cap
        """The limit, in the same unit."""


class SchemaViolation(WeirError):
    """A message is not of the declared type, or holds a value that JSON cannot carry.

    The attributes `path` and `problem` are `None` if they are unknown, or were too long to cross a
    boundary with the error. The error's text has both.
    """

    path: str | None = None
    """Where the fault is, as in `$.items[0].price`."""
    problem: str | None = None
    """What is wrong there."""

    def __init__(self, *args: object, path: str | None = None, problem: str | None = None) -> None:
        super().__init__(*args)
        # Only what is known is set, since an error has little room for attributes when it crosses.
        vars(self).update({k: v for k, v in {"path": path, "problem": problem}.items() if v})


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
    """The work would go over the budget of the turn, the session or a scope."""

    def __init__(self, text: str, meter: str = "") -> None:
        super().__init__(text)
        self.meter = meter
        """The name of the meter that would be exceeded."""


class Waiting(WeirError):
    """The turn waits for a person. It has not failed, and goes on once they have answered."""

    questions: "tuple[Question, ...]" = ()
    """The questions that have to be answered."""


class InDoubt(Waiting):
    """An irreversible step may or may not have taken effect, and a person has to say which."""


class KeyTaken(WeirError):
    """The call was not made, because another session holds its scoped `once` key.

    Args:
        text: The error's text.
    """

    def __init__(self, text: str = "", state: str = "") -> None:
        super().__init__(text)
        self.state = state
        """How the other session's call stands.

        It is `"running"`, `"doubt"`, or `"done"` if the call has ended and its result cannot be
        shared.
        """


class Denied(WeirError):
    """A person refused an approval, or declined a question."""


class Expired(Denied):
    """Nobody answered an approval or a question in time."""


class JournalError(WeirError):
    """The journal cannot be read or written. A session that cannot write to it is stopped."""


class Fenced(JournalError):
    """The session has been resumed elsewhere, so this copy of it is stopped."""


class Diverged(WeirError):
    """A turn cannot be resumed or replayed, because the code departs from the journal's record.

    The text says what the code does and what was recorded. Go back to the old code, or use
    `bus.resume(id, restart=True)`.
    """
