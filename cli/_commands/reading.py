"""Commands that only look: at an app, or at traces."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .._options import Allow, App, AppOptions, Json, Pattern, TraceFiles
from .base import EXIT_FAILED, app


@app.command()
def graph(
    pattern: Pattern = None,
    app: App = None,
    allow: Allow = None,
    format: Annotated[Literal["text", "mermaid"], typer.Option(help="How to print it.")] = "text",
    json: Json = False,
) -> None:
    """Print an app's actors, with the types and caps on each edge."""
    from .._app.target import Target
    from .._inspect.graph import show_graph

    target = Target.choose(AppOptions(pattern, app, allow=allow))
    show_graph(target.bus, "json" if json else format)


@app.command()
def trace(
    files: TraceFiles,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write one self-contained page instead.")
    ] = None,
    full: Annotated[
        bool,
        typer.Option("--full", help="Show whole payloads, and each run of a turn that waited."),
    ] = False,
    json: Json = False,
) -> None:
    """Print a saved trace as a tree, with the cost of each role."""
    from .._inspect.trace import show_trace

    show_trace(files, html, full, json)


@app.command()
def audit(files: TraceFiles, json: Json = False) -> None:
    """Say, from saved traces, whether the design earns its cost. Findings exit with 1."""
    from .._inspect.trace import show_audit

    raise typer.Exit(0 if show_audit(files, json) else EXIT_FAILED)
