"""The options that several kinds of command share. The others are beside their commands.

`weir --help` imports every module of options, so none of them may import anything slow.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Pattern = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Which of the demo shop's apps to use: loop, router, graph, planner, dag, "
        "supervisor or swarm.",
        show_default="planner",
    ),
]
App = Annotated[
    str | None,
    typer.Option(
        "--app",
        metavar="APP",
        help="Your own app, in place of the demo shop: an agent file such as agent.md, or "
        "MODULE:NAME for an Actor or a Bus.",
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHAT",
        help="What the tools of a Claude or Copilot agent file may do: read, edit, "
        "run:COMMAND, web:ORIGIN or mcp:SERVER. Repeat it for more.",
    ),
]
BaseUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="The address of the model's server. A compat: model needs it."
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", help="How long each task or message may take.", show_default="600"
    ),
]
Json = Annotated[
    bool,
    typer.Option("--json", help="Print the result as one JSON object, and nothing else on stdout."),
]
JournalAt = Annotated[
    str | None,
    typer.Option(
        "--journal",
        metavar="WHERE",
        envvar="WEIR_JOURNAL",
        help="The journal, in which sessions are recorded so that they survive a crash: a "
        "SQLite file or a postgresql:// URL.",
    ),
]


@dataclass(frozen=True)
class AppOptions:
    pattern: Pattern = None
    app: App = None
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="SPEC",
            help="The model for the agents: sim (the shop's simulated model), stand-in (a "
            "simulated model for any app), or PROVIDER:NAME, where PROVIDER is openai, "
            "anthropic, gemini, azure, bedrock, ollama or compat. Several, separated by "
            "commas, fail over in that order.",
            show_default="sim, for the shop",
        ),
    ] = None
    base_url: BaseUrl = None
    roles: Annotated[
        list[str] | None,
        typer.Option(
            "--role",
            metavar="WHO=SPEC",
            help="A model for one agent, role or alias, as in haiku=ollama:NAME. It overrides "
            "--model. Repeat it for more.",
        ),
    ] = None
    allow: Allow = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--setting",
            metavar="[WHO:]NAME=VALUE",
            help="A model setting, as in temperature=0.2. WHO limits it to one agent, role or "
            "model. Repeat it for more.",
        ),
    ] = None
    price: Annotated[
        str | None,
        typer.Option(
            metavar="IN,OUT",
            help="The dollars for a million input and output tokens of the first --model, in "
            "place of its list price. Two more numbers give the prices of cache reads and "
            "writes.",
        ),
    ] = None
    pins: Annotated[
        list[str] | None,
        typer.Option(
            "--pin",
            metavar="NAME=VALUE",
            help="A pin: a constraint that no model can drop or change, as in max_price=50. "
            "Repeat it for more.",
        ),
    ] = None
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METER=N",
            help="The most that a session may spend, as in dollars=0.50. METER is dollars, "
            "tokens or model_calls. For weir load, it is the total of the whole test. "
            "Repeat it for more.",
        ),
    ] = None
    timeout: Timeout = None
    browser: Annotated[
        bool,
        typer.Option(
            "--browser",
            help="Serve the demo shop as a website, which the agent uses through Chromium.",
        ),
    ] = False
    shop: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The file in which the demo shop keeps its orders.",
            show_default="beside the journal",
        ),
    ] = None


@dataclass(frozen=True)
class ResumeOptions:
    """For a recorded session. An option that is left out is as it was when the session began."""

    journal: JournalAt = None
    app: Annotated[
        str | None,
        typer.Option(
            "--app",
            metavar="APP",
            help="The app to run, in place of the one that began the session: an agent file, or "
            "MODULE:NAME. A session that was begun from Python needs it.",
        ),
    ] = None
    model: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            help="The model to use, in place of the one that the session began with. Write it as "
            "for weir run.",
        ),
    ] = None
    base_url: BaseUrl = None


@dataclass(frozen=True)
class TraceOptions:
    trace: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the trace in this file, for weir trace and weir audit."
        ),
    ] = None
    otlp: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Send the trace to an OTLP/HTTP collector, such as Jaeger at "
            "http://127.0.0.1:4318.",
        ),
    ] = None
    record: Annotated[
        Literal["digests", "payloads", "prompts"] | None,
        typer.Option(
            metavar="LEVEL",
            help="How much content the trace holds: digests (hashes only), payloads (the "
            "messages between actors), or prompts (also model prompts and tool calls).",
            show_default="payloads",
        ),
    ] = None


def in_panel(panel: str, metavar: str, help: str, default: str | bool = True) -> Any:
    """An option that `--help` lists under the heading `panel`. `default` describes its default."""
    return typer.Option(metavar=metavar, help=help, show_default=default, rich_help_panel=panel)
