"""Commands that only look: at an app, or at traces."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .._options import Allow, App, AppOptions, Json, Pattern
from .base import EXIT_FAILED, app

TraceFiles = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Trace files in OTLP JSON, as --trace saves them."),
]


@app.command()
def graph(
    pattern: Pattern = None,
    app: App = None,
    allow: Allow = None,
    format: Annotated[
        Literal["text", "mermaid"],
        typer.Option(help="Print a table (text), or a Mermaid diagram (mermaid)."),
    ] = "text",
    json: Json = False,
) -> None:
    """Print an app's actors, with the message types and size caps between them.

    It runs nothing. It also lists each path from an untrusted source to an
    irreversible effect that has no guard.
    """
    from .._app.target import Target
    from .._inspect.graph import show_graph

    target = Target.choose(AppOptions(pattern, app, allow=allow))
    show_graph(target.bus, "json" if json else format)


@app.command()
def trace(
    files: TraceFiles,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT",
            help="Write the trace to this file as a self-contained web page, in place of the tree.",
        ),
    ] = None,
    full: Annotated[
        bool,
        typer.Option(
            "--full",
            help="Do not shorten lines, and show every run of a turn that waited for a person "
            "and was resumed.",
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Print a saved trace as a tree, with the cost of each role."""
    from .._inspect.trace import show_trace

    show_trace(files, html, full, json)


@app.command()
def audit(files: TraceFiles, json: Json = False) -> None:
    """Check saved traces for wasteful or unsafe design, and suggest remedies.

    The exit status is 1 if there are any findings.
    """
    from .._inspect.trace import show_audit

    raise typer.Exit(0 if show_audit(files, json) else EXIT_FAILED)
