"""Commands that run an app here."""

from typing import Annotated

import anyio
import typer

from weir.bus.errors import ConfigError

from .._app.journal import open_journal, with_lasting_shop
from .._compare.options import CompareOptions
from .._options import (
    AppOptions,
    JournalAt,
    Json,
    LoadJournal,
    LoadOptions,
    ResumeOptions,
    TraceOptions,
    UserOptions,
    WireOptions,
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
    from .._app.target import Target
    from .._session.run import run_task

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
    from .._app.target import Target
    from .._session.chat import chat as run_chat
    from .._session.resume import target_of

    if resume is None:
        target = Target.choose(with_lasting_shop(options, journal), journal=open_journal(journal))
    elif options != AppOptions(None, options.app, options.model, options.base_url):
        raise ConfigError("A session keeps its settings. Give --resume only --app or --model.")
    else:
        given = ResumeOptions(journal, options.app, options.model, options.base_url)
        target, info = target_of(resume, given)
        resume = info.id
    raise typer.Exit(EXITS[run_chat(target, resume, attach or (), journal, tracing, json)])


@app.command()
@with_groups
def compare(*, options: CompareOptions) -> None:
    """Compare apps and models on your own cases, or the shop's patterns on fixed tasks."""
    if options.cases is not None:
        from .._compare.comparison import compare_cases

        with stopping_cleanly():
            passed = compare_cases(options.cases, options)
        raise typer.Exit(0 if passed else EXIT_FAILED)
    if options.needs_cases:
        raise ConfigError(
            "--app, --repeat, --min-pass, --budget and --price are for your own cases. "
            "Add --cases FILE."
        )
    from .._compare.shop import compare_patterns

    anyio.run(
        compare_patterns,
        options.patterns or (),
        options.tasks or (),
        (options.models or ["sim"])[-1],
        options.base_url,
        600.0 if options.timeout is None else options.timeout,
        options.json,
    )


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
    users: UserOptions,
    wire: WireOptions,
) -> None:
    """Run many sessions at once. Your own app gets a stand-in model, unless you name one."""
    from .._load import LoadPlan, LoadTest, run_load

    test = LoadTest(task, app, LoadPlan.of(options, users, wire), journal, tracing)
    with stopping_cleanly():
        passed = run_load(test, json)
    raise typer.Exit(0 if passed else EXIT_FAILED)
