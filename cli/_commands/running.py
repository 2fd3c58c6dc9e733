"""Commands that run an app here."""

from typing import Annotated

import anyio
import typer

from weir.bus.errors import ConfigError

from .._app.journal import open_journal, with_lasting_shop
from .._compare.options import CompareOptions
from .._load.options import LoadJournal, LoadOptions, UserOptions, WireOptions
from .._options import AppOptions, JournalAt, Json, ResumeOptions, TraceOptions
from .base import EXIT_FAILED, EXITS, app, stopping_cleanly, with_groups

Attach = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH", help="An image or a PDF to send with the first message. Repeat it for more."
    ),
]


@app.command()
@with_groups
def run(
    task: Annotated[
        str | None,
        typer.Argument(
            help="What to ask the app: text, or JSON if its request is not one text field.",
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
    """Run one task, and show the reply, the messages between actors and the cost.

    With no --app, it runs the demo shop, by default on a simulated model. The
    exit status is 0 if the task is done, 1 if it failed, 2 for a mistake in the
    options, and 3 if it waits for a person.
    """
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
        str | None,
        typer.Option(
            metavar="ID", help="The id of a session in the journal, to continue its conversation."
        ),
    ] = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Hold a conversation with an app, in which each line is a turn.

    Type /help for its commands, and /quit to leave.
    """
    from .._app.target import Target
    from .._session.chat import chat as run_chat
    from .._session.resume import target_of

    if resume is None:
        target = Target.choose(with_lasting_shop(options, journal), journal=open_journal(journal))
    elif options != AppOptions(None, options.app, options.model, options.base_url):
        raise ConfigError(
            "A resumed session keeps the settings that it began with. "
            "With --resume, only --app, --model and --base-url can change them."
        )
    else:
        given = ResumeOptions(journal, options.app, options.model, options.base_url)
        target, info = target_of(resume, given)
        resume = info.id
    raise typer.Exit(EXITS[run_chat(target, resume, attach or (), journal, tracing, json)])


@app.command()
@with_groups
def compare(*, options: CompareOptions) -> None:
    """Compare apps and models on your own test cases.

    Without --cases, it compares the demo shop's patterns on fixed tasks.
    """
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
        str | None,
        typer.Argument(
            help="The task that every session is given, as text or JSON.",
            show_default="for the shop, varied purchases",
        ),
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
    """Load-test an app, and report its throughput, latency and failures.

    The model is simulated unless --model names a real one, or --url a server
    that has one. The app's tools really run. The exit status is 1 if the test
    crosses a threshold.
    """
    from .._load.generator import LoadTest
    from .._load.plan import LoadPlan
    from .._load.run import run_load

    test = LoadTest(task, app, LoadPlan.of(options, users, wire), journal, tracing)
    with stopping_cleanly():
        passed = run_load(test, json)
    raise typer.Exit(0 if passed else EXIT_FAILED)
