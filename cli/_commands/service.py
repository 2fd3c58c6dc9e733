"""Commands that run until they are stopped."""

from typing import Annotated

import typer

from .._options import (
    AppOptions,
    ConsoleOptions,
    JournalAt,
    Latency,
    ServeOptions,
    Temporal,
    TraceOptions,
    WireOptions,
    with_groups,
)
from .base import SERVICE, app


@app.command(rich_help_panel=SERVICE)
@with_groups
def serve(
    *,
    app: AppOptions,
    options: ServeOptions,
    journal: JournalAt = None,
    latency: Latency = 0.0,
    tracing: TraceOptions,
    wire: WireOptions,
) -> None:
    """Serve an app over HTTP. By default its sessions run here, with the journal weir.db."""
    from .. import _serve

    _serve.serve(app, options, journal, latency, wire, tracing)


@app.command(rich_help_panel=SERVICE)
@with_groups
def console(
    *,
    app: AppOptions,
    options: ServeOptions,
    page: ConsoleOptions,
    journal: JournalAt = None,
    latency: Latency = 0.0,
    tracing: TraceOptions,
    wire: WireOptions,
) -> None:
    """Serve an app with a page on which to chat, watch, approve and fork."""
    from .. import _serve

    _serve.serve(app, options, journal, latency, wire, tracing, page)


@app.command(rich_help_panel=SERVICE)
@with_groups
def worker(
    *,
    app: AppOptions,
    temporal: Temporal = None,
    journal: JournalAt = None,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Sessions at once.")] = 50,
    latency: Latency = 0.0,
    tracing: TraceOptions,
    wire: WireOptions,
) -> None:
    """Run an app's sessions as Temporal hands them out."""
    from .. import _serve

    _serve.work(app, temporal, journal, concurrency, latency, wire, tracing)
