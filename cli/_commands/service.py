"""Commands that run until they are stopped."""

from typing import Annotated

import typer

from .._load.options import Latency, WireOptions
from .._options import AppOptions, JournalAt, TraceOptions
from .._serve_options import ConsoleOptions, ServeOptions, Temporal
from .base import SERVICE, app, with_groups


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
    """Serve an app over HTTP.

    Its sessions run in this process, or with --temporal on workers. They are
    kept in the journal, which is weir.db by default.
    """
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
    """Serve an app over HTTP, with a web page on which to chat, watch, approve and fork."""
    from .. import _serve

    _serve.serve(app, options, journal, latency, wire, tracing, page)


@app.command(rich_help_panel=SERVICE)
@with_groups
def worker(
    *,
    app: AppOptions,
    temporal: Temporal = None,
    journal: JournalAt = None,
    concurrency: Annotated[
        int, typer.Option(metavar="N", help="The most sessions that this worker runs at once.")
    ] = 50,
    latency: Latency = 0.0,
    tracing: TraceOptions,
    wire: WireOptions,
) -> None:
    """Run the sessions that weir serve --temporal hands out.

    It needs --temporal, and the same app and --journal as the server.
    """
    from .. import _serve

    _serve.work(app, temporal, journal, concurrency, latency, wire, tracing)
