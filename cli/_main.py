"""The commands and their options. Anything slow to import is imported by the command that runs."""

import logging
import sys
from typing import Annotated, Literal

import anyio
import typer

from weir.bus import ConfigError

from ._settings import load_dotenv
from ._terminal import LogHandler, complain

EXIT_FAILED, EXIT_USAGE = 1, 2

app = typer.Typer(
    help="Run LLM agents as actors, with typed, capped and traced handoffs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Pattern = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The shop's app: loop, router, graph, planner, dag, supervisor or swarm.",
        show_default="planner",
    ),
]
App = Annotated[
    str | None,
    typer.Option(
        "--app", metavar="MODULE:NAME", help="Your own Actor or Bus, instead of the shop."
    ),
]
ModelSpec = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="SPEC",
        help="sim, openai:NAME, anthropic:NAME, bedrock:NAME, ollama:NAME or compat:NAME.",
        show_default="sim, for the shop",
    ),
]
BaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="The model's server. compat: needs it.")
]
Pins = Annotated[
    list[str] | None,
    typer.Option("--pin", metavar="NAME=VALUE", help="A hard constraint, such as max_price=50."),
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="The deadline of each task.", show_default="600"),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


@app.command()
def run(
    task: Annotated[
        str | None,
        typer.Argument(
            help="Text, or JSON for an app with a typed request.",
            show_default="for the shop, 'Buy headphones under $50'",
        ),
    ] = None,
    pattern: Pattern = None,
    app: App = None,
    model: ModelSpec = None,
    base_url: BaseUrl = None,
    pins: Pins = None,
    timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Run one task, and show what crossed each boundary."""
    from ._run import run_task
    from ._target import Target, parse_pins

    target = Target.choose(pattern, app, model, base_url)
    done = anyio.run(run_task, target, task, parse_pins(pins), timeout, json)
    raise typer.Exit(0 if done else EXIT_FAILED)


@app.command()
def chat(
    pattern: Pattern = None,
    app: App = None,
    model: ModelSpec = None,
    base_url: BaseUrl = None,
    pins: Pins = None,
    timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Hold a conversation with an app, one line a turn."""
    from . import _chat
    from ._target import Target, parse_pins

    target = Target.choose(pattern, app, model, base_url)
    raise typer.Exit(0 if _chat.chat(target, parse_pins(pins), timeout, json) else EXIT_FAILED)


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
    from . import _compare

    seconds, spec = 600.0 if timeout is None else timeout, "sim" if model is None else model
    anyio.run(_compare.compare, patterns or (), tasks or (), spec, base_url, seconds, json)


@app.command()
def graph(
    pattern: Pattern = None,
    app: App = None,
    format: Annotated[Literal["text", "mermaid"], typer.Option(help="How to print it.")] = "text",
    json: Json = False,
) -> None:
    """Print an app's actors, with the types and caps on each edge."""
    from ._graph import show_graph
    from ._target import Target

    show_graph(Target.choose(pattern, app).bus.links, "json" if json else format)


def main() -> None:
    logging.basicConfig(handlers=[LogHandler()])
    # Strands logs what Weir goes on to report, or to handle, in its own words.
    logging.getLogger("strands").setLevel(logging.CRITICAL)
    try:
        load_dotenv()
        app()
    except ConfigError as error:
        complain(str(error))
        sys.exit(EXIT_USAGE)
