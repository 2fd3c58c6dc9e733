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
            "--pattern",
            metavar="NAME",
            help="One of the demo shop's apps to compare: loop, router, graph, planner, dag, "
            "supervisor or swarm. Repeat it for more.",
            show_default="all, without --cases",
        ),
    ] = None
    tasks: Annotated[
        list[str] | None,
        typer.Option(
            "--task",
            metavar="NAME",
            help="One of the demo shop's fixed tasks: short, long, parallel, impossible or "
            "small-window. Repeat it for more.",
            show_default="all",
        ),
    ] = None
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="SPEC",
            help="The model to run on: sim (the shop's simulated model), stand-in (a simulated "
            "model for any app), or PROVIDER:NAME, where PROVIDER is openai, anthropic, "
            "gemini, azure, bedrock, ollama or compat. With --cases, repeat it to compare "
            "models. Several in one SPEC, separated by commas, fail over.",
            show_default="sim, for the shop",
        ),
    ] = None
    base_url: BaseUrl = None
    timeout: Timeout = None
    json: Json = False
    cases: Annotated[
        Path | None,
        _own("--cases", "FILE", "Your test cases: a pydantic-evals dataset, in YAML or JSON."),
    ] = None
    apps: Annotated[
        list[str] | None,
        _own(
            "--app", "APP", "An app to compare: an agent file, or MODULE:NAME. Repeat it for more."
        ),
    ] = None
    repeat: Annotated[
        int | None,
        _own("--repeat", "N", "How many times to run each case on each app and model.", "1"),
    ] = None
    min_pass: Annotated[
        float | None,
        _own(
            "--min-pass",
            "SHARE",
            "Fail unless each app passes this share of its runs on each model, from 0 to 1.",
            "1",
        ),
    ] = None
    budget: Annotated[
        list[str] | None,
        _own(
            "--budget",
            "METER=N",
            "The most that the whole comparison may spend, as in dollars=5. METER is dollars, "
            "tokens or model_calls. A model that may charge needs it.",
        ),
    ] = None
    prices: Annotated[
        list[str] | None,
        _own(
            "--price",
            "IN,OUT",
            "The dollars for a million input and output tokens, in place of the list price. "
            "Give it once for each --model, in the same order.",
        ),
    ] = None

    @property
    def needs_cases(self) -> bool:
        given = (self.apps, self.repeat, self.min_pass, self.budget, self.prices)
        return any(option is not None for option in given)
