"""Commands that run an app here."""

from typing import Annotated

import anyio
import typer

from weir.bus.errors import ConfigError

from .._journal import open_journal, with_lasting_shop
from .._options import (
    AppOptions,
    BaseUrl,
    JournalAt,
    Json,
    LoadJournal,
    LoadOptions,
    ModelSpec,
    ResumeOptions,
    Timeout,
    TraceOptions,
    with_groups,
)
from .base import EXIT_FAILED, EXITS, app, stopping_cleanly

Attach = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="An image or a PDF for the first message. Can be repeated."),
]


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
    attach: Attach = None,
    options: AppOptions,
    journal: JournalAt = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run one task, and show what crossed each boundary."""
    from .._run import run_task
    from .._target import Target

    target = Target.choose(with_lasting_shop(options, journal), journal=open_journal(journal))
    with stopping_cleanly():
        raise typer.Exit(EXITS[run_task(target, task, attach or (), journal, tracing, json).status])


@app.command()
@with_groups
def chat(
    *,
    attach: Attach = None,
    options: AppOptions,
    journal: JournalAt = None,
    resume: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on with this session of the journal.")
    ] = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Hold a conversation with an app, one line a turn."""
    from .. import _chat
    from .._resume import target_of
    from .._target import Target

    if resume is None:
        target = Target.choose(with_lasting_shop(options, journal), journal=open_journal(journal))
    elif options != AppOptions(None, options.app, options.model, options.base_url):
        raise ConfigError("A session keeps its settings. Give --resume only --app or --model.")
    else:
        given = ResumeOptions(journal, options.app, options.model, options.base_url)
        target, info = target_of(resume, given)
        resume = info.id
    raise typer.Exit(EXITS[_chat.chat(target, resume, attach or (), journal, tracing, json)])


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
    from .. import _compare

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
    from .._load import run_load

    with stopping_cleanly():
        passed = run_load(task, app, options, open_journal(journal), tracing, json)
    raise typer.Exit(0 if passed else EXIT_FAILED)
