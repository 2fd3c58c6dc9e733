"""The options of `weir compare`. The command imports this, so it imports nothing slow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from .._options import BaseUrl, Json, Timeout


def _own(flag: str, metavar: str, help: str, default: str | bool = True) -> Any:
    panel = "Your own cases"
    return typer.Option(
        flag, metavar=metavar, help=help, show_default=default, rich_help_panel=panel
    )


@dataclass(frozen=True)
class CompareOptions:
    patterns: Annotated[
        list[str] | None,
        typer.Option(
            "--pattern", metavar="NAME", help="One of the shop's apps. Repeat it for more."
        ),
    ] = None
    tasks: Annotated[
        list[str] | None,
        typer.Option(
            "--task", metavar="NAME", help="short, long, parallel, impossible or small-window."
        ),
    ] = None
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="SPEC",
            help="sim, stand-in, or a name after openai:, anthropic:, gemini:, azure:, bedrock:, "
            "ollama: or compat:. With --cases, repeat it to compare models; several with commas "
            "fail over.",
            show_default="sim, for the shop",
        ),
    ] = None
    base_url: BaseUrl = None
    timeout: Timeout = None
    json: Json = False
    cases: Annotated[
        Path | None, _own("--cases", "FILE", "A pydantic-evals dataset, in YAML or JSON.")
    ] = None
    apps: Annotated[
        list[str] | None, _own("--app", "APP", "agent.md, or module:name. Repeat it for more.")
    ] = None
    repeat: Annotated[int | None, _own("--repeat", "N", "The runs of each case.", "1")] = None
    min_pass: Annotated[
        float | None,
        _own(
            "--min-pass",
            "SHARE",
            "The share of its runs that each app must pass on each model.",
            "1",
        ),
    ] = None
    budget: Annotated[
        list[str] | None,
        _own("--budget", "METER=N", "The most to spend in all: dollars, tokens or model_calls."),
    ] = None
    prices: Annotated[
        list[str] | None,
        _own("--price", "IN,OUT", "Dollars for a million tokens, once for each --model."),
    ] = None

    @property
    def needs_cases(self) -> bool:
        given = (self.apps, self.repeat, self.min_pass, self.budget, self.prices)
        return any(option is not None for option in given)
