"""Whether a failure leaves it open that the work was done."""

import re
import sys
from contextlib import suppress
from itertools import takewhile
from traceback import walk_tb
from types import FrameType
from typing import Any

from ..errors import ActorFailed, WeirError

_MAX_CAUSES = 1_000
# These words mean a lost answer in anyone's class, even one that the tool lists as a refusal.
_LOST = re.compile(
    "Timeout|TimedOut|Deadline|Cancelled|Connection|Disconnect|Transport|Network"
    "|^(Operational|Interface|Rpc)Error$"
)
# A package talks to the world if any of its modules imports or defines one of these names.
_WIRE = re.compile(
    r"socket|subprocess|http|urlopen|urllib3|requests|httpx|aiohttp|\w*(Timeout|Connection)\w*"
)
# These packages stand between a step and the tool's own code.
_RUNNERS = {"weir", "strands", "anyio", "asyncio", "concurrent", "contextlib"}
_CONNECTING = {"getaddrinfo", "connect", "create_connection", "sock_connect", "do_handshake"}
# How the standard library, the DB-API, SQL and gRPC each say that a request was turned down.
_REFUSED = re.compile(
    "(ConnectionRefused|FileNotFound|FileExists|Permission|IsADirectory|NotADirectory)Error"
    "|SMTP(SenderRefused|RecipientsRefused|DataError|AuthenticationError)"
    "|(Integrity|Data|Programming)Error|(22|23|28|42|P0)...|40001|40P01|SQLITE_(?!IOERR).*"
    "|INVALID_ARGUMENT|NOT_FOUND|ALREADY_EXISTS|FAILED_PRECONDITION"
    "|PERMISSION_DENIED|UNAUTHENTICATED"
)
_STATUSES = """response.status_code status_code status http_status
    response.ResponseMetadata.HTTPStatusCode"""
# Where clients list their earlier requests, and where they count them, with the count for none.
_HISTORIES = "history hist visited retries.history response.history response.raw.retries.history"
_COUNTERS = {"attempts failures": 1, "retries_taken response.ResponseMetadata.RetryAttempts": 0}


def may_have_acted(
    error: BaseException, refusals: tuple[type[BaseException], ...] | None = None
) -> bool:
    """Whether the error or a cause of it is an I/O failure that does not prove nothing was done.

    With `refusals`, any exception that is not one of them counts too.
    """
    # `weir.actors` wraps what a Strands tool raises, and `refusals` is about the original.
    if _package(type(error)) == "weir" and not isinstance(error, WeirError):
        error = error.__cause__ or error
    # The tool's own package is no library, even when it is installed like one.
    own = next((p for p in map(_package, _frames(error)) if p not in _RUNNERS), "")
    found = [(error, True)]  # Each has a flag for whether the tool raised it, or it is a cause.
    for count, (each, raised) in enumerate(found):
        listed = isinstance(each, refusals or ())
        if count == _MAX_CAUSES or _leaves_doubt(each, own, listed):
            return True
        if isinstance(each, BaseExceptionGroup):
            found += [(member, raised and not listed) for member in each.exceptions]
        elif raised and refusals is not None and not (listed or _means_not_run(each)):
            return True
        # `from None` hides the context from a reader, but what it tells of still happened.
        for cause in (each.__cause__, each.__context__):
            if cause is not None and all(cause is not seen for seen, _ in found):
                found.append((cause, False))
    return False


def unsure(error: WeirError) -> WeirError:
    """Mark an error as leaving doubt.

    The mark survives a boundary, which the error's causes do not.

    It is made the first attribute, because only the first few cross.
    """
    facts = {"unsure": True, **vars(error)}
    vars(error).clear()
    vars(error).update(facts)
    return error


def _means_not_run(error: BaseException) -> bool:
    cls = type(error)
    return cls.__module__ == WeirError.__module__ and cls not in (WeirError, ActorFailed)


def _leaves_doubt(error: BaseException, own: str, listed: bool) -> bool:
    """Judge one exception, apart from its causes."""
    frames = _frames(error)
    inside = list(takewhile(lambda frame: _is_library(_package(frame), own), reversed(frames)))
    if vars(error).get("unsure") or 500 <= _status(error) < 600:
        return True
    if _is_refusal(error) or (inside and _never_sent(error, own)):
        return _sent_before(error, inside, own)
    if any(_LOST.search(cls.__name__) for cls in type(error).__mro__):
        return True
    # What escapes from a client, such as a body that is not JSON, may come after the answer.
    # A TypeError is an argument that the client could not send.
    escaped = len(inside) < len(frames) and not isinstance(error, TypeError)
    packages = {_package(each) for each in (type(error), *(inside if escaped else ()))}
    from_client = any(_is_library(package, own) and _talks(package) for package in packages)
    return not listed and (from_client or (isinstance(error, OSError) and bool(error.errno)))


def _is_refusal(error: BaseException) -> bool:
    """Whether the other side said no. A 499 only says that the client stopped waiting."""
    words = [cls.__name__ for cls in type(error).__mro__]
    words += _read(error, "sqlstate sqlite_errorname")
    with suppress(Exception):
        words.append(_read(type(error), "code")[0](error).name)  # It is a method in gRPC.
    bad_json_rpc = any(code in (-32600, -32601, -32602) for code in _read(error, "error.code"))
    said_no = any(_REFUSED.fullmatch(str(word)) for word in words)
    return said_no or bad_json_rpc or 400 <= _status(error) < 499


def _never_sent(error: BaseException | None, own: str) -> bool:
    """Whether it arose while a library was connecting, or only rewords one that was refused."""
    pending = [error]
    for count, each in enumerate(pending):
        if each is None or count == _MAX_CAUSES or not (frames := _frames(each)):
            return False
        last, context = frames[-1], each.__context__
        connecting = last.f_code.co_name in _CONNECTING and _is_library(_package(last), own)
        if isinstance(each, BaseExceptionGroup):
            pending += each.exceptions
        elif not (connecting or _is_refusal(each)):
            # A context that was caught somewhere else belongs to an earlier request.
            held = any(argument is context for argument in each.args)
            rewords = held or (context is not None and _frames(context)[:1] == [last])
            pending.append(each.__cause__ or (context if rewords else None))
    return True


def _sent_before(error: BaseException, frames: list[FrameType], own: str) -> bool:
    """After a retry or a redirect, a refusal says nothing about the first request.

    Few clients put that on the exception, so this also reads the variables of their loops.
    """
    for source in (error, *(frame.f_locals for frame in frames)):
        for paths, allowed in _COUNTERS.items():
            if any(isinstance(count, int) and count > allowed for count in _read(source, paths)):
                return True
        for history in _read(source, _HISTORIES):
            earlier = history if isinstance(history, list | tuple | dict) else ()
            if not all(_never_sent(getattr(each, "error", None), own) for each in earlier):
                return True
    return False


def _is_library(package: str, own: str) -> bool:
    installed = "-packages" in str(_read(sys.modules.get(package), "__path__ __file__"))
    standard = package in sys.stdlib_module_names and package != "builtins"
    return (installed or standard) and package not in (own, "weir")


def _talks(package: str) -> bool:
    modules = [m for name, m in sys.modules.copy().items() if name.partition(".")[0] == package]
    return any(_WIRE.fullmatch(name) for m in modules for name in [*getattr(m, "__dict__", ())])


def _package(of: type | FrameType) -> str:
    module = of.__module__ if isinstance(of, type) else of.f_globals.get("__name__")
    return str(module).partition(".")[0]


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in walk_tb(error.__traceback__)]


def _status(error: BaseException) -> int:
    return next((status for status in _read(error, _STATUSES) if isinstance(status, int)), 0)


def _read(source: object, paths: str) -> list[Any]:
    """The values at those of the dotted paths that exist, through attributes and keys alike."""
    values = []
    for path in paths.split():
        with suppress(Exception):
            value: Any = source
            for name in path.split("."):
                value = value[name] if hasattr(value, "keys") else getattr(value, name)
            values.append(value)
    return values
