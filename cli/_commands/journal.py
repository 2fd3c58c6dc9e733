"""Commands for the sessions in a journal."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import anyio
import typer

from weir.bus.errors import ConfigError

from .._options import (
    App,
    JournalAt,
    Json,
    QuestionId,
    ResumeOptions,
    SessionId,
    TraceOptions,
    with_groups,
)
from .base import EXIT_FAILED, EXITS, JOURNAL, app, stopping_cleanly

if TYPE_CHECKING:
    from .._session.resume import Say


@app.command(rich_help_panel=JOURNAL)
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
    save_case: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Add the session to these cases, for `weir compare`."),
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
    from .._session import resume as resuming

    if result is not None and not happened:
        raise ConfigError("--result is that of an effect that took place. Add --happened.")
    say = None if happened is None else partial(resuming.settling, happened, result)
    _carry_on(id, options, tracing, json, say, restart)


@app.command(rich_help_panel=JOURNAL)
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
    from .._session import resume as resuming

    say = partial(resuming.approving, answer)
    _carry_on(id, options, tracing, json, say)


@app.command(rich_help_panel=JOURNAL)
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
    from .._session import resume as resuming

    say = partial(resuming.denying, note)
    _carry_on(id, options, tracing, json, say)


@app.command(rich_help_panel=JOURNAL)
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
    from .._session.replay import replay as run_replay

    same = run_replay(id, ResumeOptions(journal, app), tracing, json)
    raise typer.Exit(0 if same else EXIT_FAILED)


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
