"""The commands and their options. Anything slow to import is imported by the command that runs."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import anyio
import typer

from weir.bus import ConfigError, JournalError, NotFound

from ._journal import open_journal, with_lasting_shop
from ._options import (
    App,
    AppOptions,
    BaseUrl,
    JournalAt,
    Json,
    Latency,
    LoadJournal,
    LoadOptions,
    ModelSpec,
    Pattern,
    QuestionId,
    ResumeOptions,
    ServeOptions,
    SessionId,
    Temporal,
    Timeout,
    TraceFiles,
    TraceOptions,
    with_groups,
)
from ._settings import load_dotenv
from ._terminal import LogHandler, complain

EXIT_FAILED, EXIT_USAGE, EXIT_WAITING = 1, 2, 3
_EXITS = {"done": 0, "failed": EXIT_FAILED, "waiting": EXIT_WAITING, "in_doubt": EXIT_WAITING}
_KEPT, _SERVICE = "With a journal", "As a service"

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
    journal: JournalAt = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run one task, and show what crossed each boundary."""
    from ._run import run_task
    from ._target import Target

    target = Target.choose(with_lasting_shop(options, journal), journal=open_journal(journal))
    with _stopping_cleanly():
        raise typer.Exit(_EXITS[run_task(target, task, journal, tracing, json).status])


@app.command()
@with_groups
def chat(
    *,
    options: AppOptions,
    journal: JournalAt = None,
    resume: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on with this session of the journal.")
    ] = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Hold a conversation with an app, one line a turn."""
    from . import _chat
    from ._resume import target_of
    from ._target import Target

    if resume is None:
        target = Target.choose(with_lasting_shop(options, journal), journal=open_journal(journal))
    elif options != AppOptions(None, options.app, options.model, options.base_url):
        raise ConfigError("A session keeps its settings. Give --resume only --app or --model.")
    else:
        given = ResumeOptions(journal, options.app, options.model, options.base_url)
        target, info = target_of(resume, given)
        resume = info.id
    raise typer.Exit(_EXITS[_chat.chat(target, resume, journal, tracing, json)])


@app.command(rich_help_panel=_KEPT)
def sessions(
    id: Annotated[str | None, typer.Argument(help="Show this one, with its questions.")] = None,
    journal: JournalAt = None,
    status: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only these, such as waiting.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="The most to list.")] = 50,
    prune: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Delete those that ended this long ago.")
    ] = None,
    json: Json = False,
) -> None:
    """List a journal's sessions, and show what waits for a person."""
    from . import _sessions

    if prune is None:
        anyio.run(_sessions.show_sessions, journal, id, status or (), limit, json)
    elif id or status:
        raise ConfigError("--prune takes every ended session of that age. Give no ID or --status.")
    else:
        anyio.run(_sessions.prune, journal, prune, json)


@app.command(rich_help_panel=_KEPT)
@with_groups
def resume(
    id: SessionId,
    *,
    options: ResumeOptions,
    restart: Annotated[
        bool, typer.Option("--restart", help="Begin its turn anew, keeping finished effects.")
    ] = False,
    happened: Annotated[
        bool | None, typer.Option("--happened/--did-not-happen", help="Settle an effect in doubt.")
    ] = None,
    result: Annotated[
        str | None, typer.Option(metavar="TEXT", help="With --happened, what the call returned.")
    ] = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Carry on a session after a crash. Any process that still has it is fenced off."""
    from . import _resume

    if result is not None and not happened:
        raise ConfigError("--result is that of an effect that took place. Add --happened.")
    say = None if happened is None else partial(_resume.settling, happened, result)
    with _stopping_cleanly():
        raise typer.Exit(_EXITS[_resume.resume(id, options, tracing, json, say, restart).status])


@app.command(rich_help_panel=_KEPT)
@with_groups
def approve(
    id: QuestionId,
    *,
    answer: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For a question: text, or JSON.")
    ] = None,
    options: ResumeOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Agree to an approval or answer a question, and carry its session on."""
    from . import _resume

    say = partial(_resume.approving, answer)
    with _stopping_cleanly():
        raise typer.Exit(_EXITS[_resume.resume(id, options, tracing, json, say).status])


@app.command(rich_help_panel=_KEPT)
@with_groups
def deny(
    id: QuestionId,
    *,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever asked.")] = "",
    options: ResumeOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Refuse an approval or a question, and carry its session on."""
    from . import _resume

    say = partial(_resume.denying, note)
    with _stopping_cleanly():
        raise typer.Exit(_EXITS[_resume.resume(id, options, tracing, json, say).status])


@app.command(rich_help_panel=_KEPT)
@with_groups
def replay(
    id: SessionId,
    *,
    journal: JournalAt = None,
    app: App = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run a session again from its journal, with no model or tool call. A change exits with 1."""
    from . import _replay

    same = _replay.replay(id, ResumeOptions(journal, app), tracing, json)
    raise typer.Exit(0 if same else EXIT_FAILED)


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
    journal: LoadJournal = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run many sessions at once. Your own app gets a stand-in model, unless you name one."""
    from ._load import run_load

    with _stopping_cleanly():
        passed = run_load(task, app, options, open_journal(journal), tracing, json)
    raise typer.Exit(0 if passed else EXIT_FAILED)


@app.command(rich_help_panel=_SERVICE)
@with_groups
def serve(
    *,
    app: AppOptions,
    options: ServeOptions,
    journal: JournalAt = None,
    latency: Latency = 0.0,
    tracing: TraceOptions,
) -> None:
    """Serve an app over HTTP. By default its sessions run here, with the journal weir.db."""
    from . import _serve

    _serve.serve(app, options, journal, latency, tracing)


@app.command(rich_help_panel=_SERVICE)
@with_groups
def worker(
    *,
    app: AppOptions,
    temporal: Temporal = None,
    journal: JournalAt = None,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Sessions at once.")] = 50,
    latency: Latency = 0.0,
    tracing: TraceOptions,
) -> None:
    """Run an app's sessions as Temporal hands them out."""
    from . import _serve

    _serve.worker(app, temporal, journal, concurrency, latency, tracing)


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
    except (ConfigError, JournalError, NotFound) as error:
        complain(str(error))
        sys.exit(EXIT_USAGE)
