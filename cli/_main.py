"""The commands and their options. Anything slow to import is imported by the command that runs."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import anyio
import typer

from weir.bus import ConfigError

from ._options import (
    App,
    AppOptions,
    BaseUrl,
    Json,
    LoadOptions,
    ModelSpec,
    Pattern,
    Timeout,
    TraceFiles,
    TraceOptions,
    with_groups,
)
from ._settings import load_dotenv
from ._terminal import LogHandler, complain

EXIT_FAILED, EXIT_USAGE = 1, 2

app = typer.Typer(
    help="Run LLM agents as actors, with typed, capped and traced handoffs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@with_groups
def run(
    task: Annotated[
        str | None,
        typer.Argument(
            help="Text, or JSON for an app with a typed request.",
            show_default="for the shop, 'Buy headphones under $50'",
        ),
    ] = None,
    *,
    options: AppOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run one task, and show what crossed each boundary."""
    from ._run import run_task
    from ._target import Target

    with _stopping_cleanly():
        done = run_task(Target.choose(options), task, tracing, json)
    raise typer.Exit(0 if done else EXIT_FAILED)


@app.command()
@with_groups
def chat(options: AppOptions, tracing: TraceOptions, json: Json = False) -> None:
    """Hold a conversation with an app, one line a turn."""
    from . import _chat
    from ._target import Target

    raise typer.Exit(0 if _chat.chat(Target.choose(options), tracing, json) else EXIT_FAILED)


@app.command()
def compare(
    patterns: Annotated[
        list[str] | None,
        typer.Option("--pattern", metavar="NAME", help="Only this one. Repeat it for more."),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option(
            "--task", metavar="NAME", help="short, long, parallel, impossible or small-window."
        ),
    ] = None,
    model: ModelSpec = None,
    base_url: BaseUrl = None,
    timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Run fixed shop tasks through every pattern, and through a plain Strands loop."""
    from . import _compare

    seconds, spec = 600.0 if timeout is None else timeout, "sim" if model is None else model
    anyio.run(_compare.compare, patterns or (), tasks or (), spec, base_url, seconds, json)


@app.command()
@with_groups
def load(
    task: Annotated[
        str | None, typer.Argument(help="For every session.", show_default="for the shop, varied")
    ] = None,
    *,
    app: AppOptions,
    options: LoadOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run many sessions at once. Your own app gets a stand-in model, unless you name one."""
    from ._load import run_load

    with _stopping_cleanly():
        passed = run_load(task, app, options, tracing, json)
    raise typer.Exit(0 if passed else EXIT_FAILED)


@app.command()
def graph(
    pattern: Pattern = None,
    app: App = None,
    format: Annotated[Literal["text", "mermaid"], typer.Option(help="How to print it.")] = "text",
    json: Json = False,
) -> None:
    """Print an app's actors, with the types and caps on each edge."""
    from ._graph import show_graph
    from ._target import Target

    show_graph(Target.choose(AppOptions(pattern, app)).bus.links, "json" if json else format)


@app.command()
def trace(
    files: TraceFiles,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write one self-contained page instead.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not cut payloads to a line.")] = False,
    json: Json = False,
) -> None:
    """Print a saved trace as a tree, with the cost of each role."""
    from ._trace import show_trace

    show_trace(files, html, full, json)


@app.command()
def audit(files: TraceFiles, json: Json = False) -> None:
    """Say, from saved traces, whether the design earns its cost. Findings exit with 1."""
    from ._trace import show_audit

    raise typer.Exit(0 if show_audit(files, json) else EXIT_FAILED)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat termination as Ctrl-C, so that no command, server or browser is left running."""
    with ExitStack() as stack:
        for number in (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP")):
            if number and signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def main() -> None:
    logging.basicConfig(handlers=[LogHandler()], format="%(name)s: %(message)s")
    # Strands logs what Weir goes on to report, or to handle, in its own words.
    logging.getLogger("strands").setLevel(logging.CRITICAL)
    try:
        load_dotenv()
        app()
    except ConfigError as error:
        complain(str(error))
        sys.exit(EXIT_USAGE)
