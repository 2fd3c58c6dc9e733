"""The command that forks a session of a journal."""

from typing import Annotated

import typer

from .._options import ForkOptions, Json, ResumeOptions, SessionId, TraceOptions, with_groups
from .base import EXITS, JOURNAL, app, stopping_cleanly


@app.command(rich_help_panel=JOURNAL)
@with_groups
def fork(
    id: SessionId,
    request: Annotated[
        str | None, typer.Argument(help="In place of that of the turn. Text, or JSON.")
    ] = None,
    *,
    changes: ForkOptions,
    options: ResumeOptions,
    tracing: TraceOptions,
    json: Json = False,
) -> None:
    """Carry on from a recorded turn or step under a new id, and show the two side by side."""
    from .._session.fork import fork as run_fork

    with stopping_cleanly():
        raise typer.Exit(EXITS[run_fork(id, request, changes, options, tracing, json).status])
