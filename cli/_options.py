"""Options that several commands share, in groups."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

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
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="The deadline of each task.", show_default="600"),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
TraceFiles = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="OTLP JSON, as --trace saves it.")
]


@dataclass(frozen=True)
class AppOptions:
    pattern: Pattern = None
    app: App = None
    model: ModelSpec = None
    base_url: BaseUrl = None
    price: Annotated[
        str | None,
        typer.Option(
            metavar="IN,OUT",
            help="The model's dollars for a million tokens, in place of its list price.",
        ),
    ] = None
    pins: Annotated[
        list[str] | None,
        typer.Option("--pin", metavar="NAME=VALUE", help="A hard constraint, as in max_price=50."),
    ] = None
    budget: Annotated[
        list[str] | None,
        typer.Option(metavar="METER=N", help="The most to spend: dollars, tokens or model_calls."),
    ] = None
    timeout: Timeout = None


@dataclass(frozen=True)
class TraceOptions:
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the trace, for `weir trace`.")
    ] = None
    otlp: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Send it to Jaeger, such as at http://127.0.0.1:4318."),
    ] = None
    record: Annotated[
        Literal["digests", "payloads", "prompts"] | None,
        typer.Option(help="How much content the trace holds.", show_default="payloads"),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }

    @wraps(command)
    def call(**given: Any) -> None:
        made = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **made)

    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for p in parameters
        for member in (
            inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
        )
    ]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {member.name: member.annotation for member in flat}
    return call
