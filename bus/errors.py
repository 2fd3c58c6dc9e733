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
    """Base of every Weir error.

    A handler can raise a subclass of its own. The caller gets the class, the text within the
    reply cap, and those attributes that are numbers or short strings, up to 64 bytes in all.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor with the text alone, which some subclasses refuse.
        return type(self).__new__, (type(self),), {**vars(self), "args": self.args}


class ConfigError(WeirError):
    """An actor, a bus or a model is set up wrongly. Asking again will not help.

    `setting` names the argument at fault, where that is known.
    """

    setting: str | None = None

    def __init__(self, *args: object, setting: str | None = None) -> None:
        super().__init__(*args)
        if setting:
            self.setting = setting


class MissingExtra(ConfigError):
    """A part of Weir is used without the packages of its `extra`."""

    def __init__(self, extra: str, cause: ImportError) -> None:
        from importlib.metadata import requires

        # By their own names, which works however Weir itself was installed.
        declared = (line.partition("; ") for line in requires("weir-agents") or ())
        packages = [package for package, _, marker in declared if f'"{extra}"' in marker]
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        super().__init__(f"This needs Weir's {extra!r} extra ({cause}). Run: {command}")
        self.extra = extra


class UndeclaredCall(ConfigError):
    """The receiver is not in the sender's `calls`."""


class CapExceeded(WeirError):
    """A message of `size` bytes is over a limit of `cap` bytes."""

    def __init__(self, text: str, size: int = 0, cap: int = 0) -> None:
        super().__init__(text)
        self.size = size
        self.cap = cap


class SchemaViolation(WeirError):
    """A message is not of the declared type, or holds a value that JSON cannot carry.

    `problem` says what is wrong, and `path` where, as in `$.items[0].price`. Each is `None` if it
    is unknown, or was too long to cross a boundary with the error. The text has both.
    """

    path: str | None = None
    problem: str | None = None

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
    """The work would take `meter` over the budget of the turn, the session or a scope."""

    def __init__(self, text: str, meter: str = "") -> None:
        super().__init__(text)
        self.meter = meter


class Waiting(WeirError):
    """The turn has not failed: it goes on once a person has answered its `questions`."""

    questions: "tuple[Question, ...]" = ()


class InDoubt(Waiting):
    """An irreversible step may or may not have taken effect, and a person has to say which."""


class KeyTaken(WeirError):
    """The call was not made, since another session holds its scoped `once` key.

    `state` is "running", "doubt", or "done" if that call's result cannot be shared.
    """

    def __init__(self, text: str = "", state: str = "") -> None:
        super().__init__(text)
        self.state = state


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
