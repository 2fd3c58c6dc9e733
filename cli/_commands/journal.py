"""Commands for the sessions in a journal."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import anyio
import typer

from weir.bus.errors import ConfigError

from .._options import JournalAt, Json, ResumeOptions, TraceOptions
from .._session.options import ForkOptions, QuestionId, SessionId
from .base import EXIT_FAILED, EXITS, JOURNAL, app, stopping_cleanly, with_groups

if TYPE_CHECKING:
    from .._session.resume import Say


@app.command(rich_help_panel=JOURNAL)
def sessions(
    id: Annotated[
        str | None, typer.Argument(help="Show only this session, with its pending questions.")
    ] = None,
    journal: JournalAt = None,
    status: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="List only the sessions with this status, such as waiting or failed. Repeat it "
            "for more.",
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", help="The most sessions to list, latest first.")
    ] = 50,
    prune: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS",
            help="Delete the sessions that are done or failed, and have not changed for this "
            "many days.",
        ),
    ] = None,
    json: Json = False,
    save_case: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Add the session ID to this YAML or JSON file as a test case, for weir compare "
            "--cases.",
        ),
    ] = None,
) -> None:
    """List a journal's sessions, and show what waits for a person."""
    from .._session import listing

    if save_case is not None:
        if not id or status or prune is not None:
            raise ConfigError("--save-case saves one session. Give its ID, and no other filter.")
        anyio.run(listing.save_case, journal, id, save_case, json)
    elif prune is None:
        anyio.run(listing.show_sessions, journal, id, status or (), limit, json)
    elif id or status:
        raise ConfigError("--prune takes every ended session of that age. Give no ID or --status.")
    else:
        anyio.run(listing.prune, journal, prune, json)


@app.command(rich_help_panel=JOURNAL)
@with_groups
def resume(
    id: SessionId,
    *,
    options: ResumeOptions,
    restart: Annotated[
        bool,
        typer.Option(
            "--restart",
            help="Run the unfinished turn again from its request, as after a change of code. The "
            "effects that it finished are not repeated.",
        ),
    ] = False,
    happened: Annotated[
        bool | None,
        typer.Option(
            "--happened/--did-not-happen",
            help="Say whether an effect in doubt, such as a payment that a crash interrupted, "
            "took place.",
        ),
    ] = None,
    result: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="With --happened, what the call returned, as text or JSON."
        ),
    ] = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Resume a session after a crash.

    Finished steps are read from the journal, and are not run again. Any process
    that is still running the session is stopped at its next write.
    """
    from .._session import resume as resuming

    if result is not None and not happened:
        raise ConfigError("--result gives the result of an effect that took place. Add --happened.")
    say = None if happened is None else partial(resuming.settling, happened, result)
    _carry_on(id, options, tracing, json, say, restart)


@app.command(rich_help_panel=JOURNAL)
@with_groups
def approve(
    id: QuestionId,
    *,
    answer: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="The answer to a question, as text or JSON. An approval takes none.",
        ),
    ] = None,
    options: ResumeOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Grant an approval or answer a question, and resume its session."""
    from .._session import resume as resuming

    say = partial(resuming.approving, answer)
    _carry_on(id, options, tracing, json, say)


@app.command(rich_help_panel=JOURNAL)
@with_groups
def deny(
    id: QuestionId,
    *,
    note: Annotated[
        str, typer.Option(metavar="TEXT", help="The reason, which is passed to whoever asked.")
    ] = "",
    options: ResumeOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Refuse an approval or a question, and resume its session."""
    from .._session import resume as resuming

    say = partial(resuming.denying, note)
    _carry_on(id, options, tracing, json, say)


@app.command(rich_help_panel=JOURNAL)
@with_groups
def replay(
    id: SessionId,
    *,
    journal: JournalAt = None,
    app: Annotated[
        str | None,
        typer.Option(
            "--app",
            metavar="APP",
            help="The app to replay it with, in place of the one that began the session: an "
            "agent file, or MODULE:NAME.",
        ),
    ] = None,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run a session again from its journal, without calling any model or tool.

    This checks that the code still does what was recorded. The exit status is 1
    if any turn ends differently.
    """
    from .._session.replay import replay as run_replay

    same = run_replay(id, ResumeOptions(journal, app), tracing, json)
    raise typer.Exit(0 if same else EXIT_FAILED)


@app.command(rich_help_panel=JOURNAL)
@with_groups
def fork(
    id: SessionId,
    request: Annotated[
        str | None,
        typer.Argument(
            help="A new request for the forked turn, as text or JSON.",
            show_default="the turn's own",
        ),
    ] = None,
    *,
    changes: ForkOptions,
    options: ResumeOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Run a copy of a session from one of its turns or steps, and compare the two.

    The copy has a new id, and can have another request, model, pins or
    instructions. The original is not changed.
    """
    from .._session.fork import fork as run_fork

    with stopping_cleanly():
        raise typer.Exit(EXITS[run_fork(id, request, changes, options, tracing, json).status])


def _carry_on(
    id: str,
    options: ResumeOptions,
    tracing: TraceOptions,
    json: bool,
    say: "Say | None",
    restart: bool = False,
) -> None:
    from .._session import resume as resuming

    with stopping_cleanly():
        raise typer.Exit(EXITS[resuming.resume(id, options, tracing, json, say, restart).status])
