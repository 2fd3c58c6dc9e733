"""The application that commands are added to, and how they end."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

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
