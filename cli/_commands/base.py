"""The Typer application, and what its commands share: exit statuses, option groups and signals."""

import inspect
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

import typer

EXIT_FAILED, EXIT_USAGE, EXIT_WAITING = 1, 2, 3
EXITS = {"done": 0, "failed": EXIT_FAILED, "waiting": EXIT_WAITING, "in_doubt": EXIT_WAITING}
JOURNAL, SERVICE = "With a journal", "As a service"

app = typer.Typer(
    help="Run LLM agents as actors, with typed, capped and traced handoffs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }

    @wraps(command)
    def call(**given: Any) -> None:
        made = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **made)

    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for p in parameters
        for member in (
            inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
        )
    ]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {member.name: member.annotation for member in flat}
    return call


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Treat termination as Ctrl-C, so that no command, server or browser is left running."""
    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a script's background job
            signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)
        for number in (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGBREAK")):
            if number and signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
