"""Options that several commands share, in groups."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, wraps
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
        "--app", metavar="APP", help="Yours, instead of the shop: agent.md, or module:name."
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHAT",
        help="What the tools of a Claude or Copilot agent file may do: read, edit, run:COMMAND, "
        "web:ORIGIN or mcp:SERVER. Repeat it for more.",
    ),
]
ModelSpec = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="SPEC",
        help="sim, stand-in, or a name after openai:, anthropic:, gemini:, azure:, bedrock:, "
        "ollama: or compat:. Several, with commas, fail over.",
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
_JOURNAL = "A SQLite file or a postgresql:// URL, in which sessions survive a crash."
JournalAt = Annotated[
    str | None, typer.Option("--journal", metavar="WHERE", envvar="WEIR_JOURNAL", help=_JOURNAL)
]
LoadJournal = Annotated[str | None, typer.Option("--journal", metavar="WHERE", help=_JOURNAL)]
"""Never from the environment, which is likely to name the journal of real sessions."""
SessionId = Annotated[str, typer.Argument(metavar="ID", help="A session, from `weir sessions`.")]
QuestionId = Annotated[
    str, typer.Argument(metavar="ID", help="A question, or a session that has only one.")
]
TraceFiles = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="OTLP JSON, as --trace saves it.")
]


@dataclass(frozen=True)
class AppOptions:
    pattern: Pattern = None
    app: App = None
    model: ModelSpec = None
    base_url: BaseUrl = None
    roles: Annotated[
        list[str] | None,
        typer.Option(
            "--role",
            metavar="WHO=SPEC",
            help="A model for one agent, role or alias, as in haiku=ollama:NAME.",
        ),
    ] = None
    allow: Allow = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--setting",
            metavar="[WHO:]NAME=VALUE",
            help="As in temperature=0.2. WHO is an agent, a role or a model's name.",
        ),
    ] = None
    price: Annotated[
        str | None,
        typer.Option(
            metavar="IN,OUT",
            help="The first model's dollars for a million tokens, in place of its list price.",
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
    browser: Annotated[
        bool, typer.Option("--browser", help="Serve the shop as a website, and use Chromium.")
    ] = False
    shop: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Keep the shop's orders here.", show_default="beside the journal"
        ),
    ] = None


@dataclass(frozen=True)
class ResumeOptions:
    """What is left out is as it was when the session began."""

    journal: JournalAt = None
    app: Annotated[
        str | None, typer.Option("--app", metavar="APP", help="In place of the one that began it.")
    ] = None
    model: Annotated[
        str | None, typer.Option(metavar="SPEC", help="In place of the one that it began with.")
    ] = None
    base_url: BaseUrl = None


@dataclass(frozen=True)
class ForkOptions:
    at: Annotated[
        str | None,
        typer.Option(
            metavar="WHERE",
            help="A turn's number, or the path of a step, such as 1/clerk/model#2.",
            show_default="the last turn",
        ),
    ] = None
    pins: Annotated[
        list[str] | None,
        typer.Option("--pin", metavar="NAME=VALUE", help="A pin that holds from there on."),
    ] = None
    instructions: Annotated[
        list[str] | None,
        typer.Option(metavar="AGENT=TEXT", help="In place of the agent's own. @FILE reads them."),
    ] = None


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


def _option(panel: str, metavar: str, help: str, default: str | bool = True) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=default, rich_help_panel=panel)


_load, _model, _limit = (partial(_option, p) for p in ("Load", "Simulated model", "Thresholds"))


@dataclass(frozen=True)
class LoadOptions:
    tasks: Annotated[Path | None, _load("FILE", "Tasks, one a line, as text or JSON.")] = None
    url: Annotated[str | None, _load("URL", "Drive this `weir serve`, with WEIR_TOKEN.")] = None
    sessions: Annotated[int | None, _load("N", "How many to run.", "100")] = None
    concurrency: Annotated[int | None, _load("C", "How many at once.", "10")] = None
    sweep: Annotated[str | None, _load("C,C,...", "Plot latency over these levels.")] = None
    rate: Annotated[float | None, _load("R", "Start this many a second instead.")] = None
    duration: Annotated[float | None, _load("SECONDS", "For how long, with --rate.")] = None
    max_sessions: Annotated[
        int | None, _load("N", "Shed sessions past this many.", "500 with --rate")
    ] = None
    model_timeout: Annotated[
        float | None, _load("SECONDS", "When a model call is given up.", "short, with hangs")
    ] = None
    latency: Annotated[float, _model("SECONDS", "The time to each call's first token.")] = 0.0
    jitter: Annotated[float, _model("SHARE", "How far that and --think vary, either way.")] = 0.0
    faults: Annotated[
        str | None,
        _model("SHARE", "0.1, or throttle=0.05,cut=0.01. Also: error, json, hang."),
    ] = None
    seed: Annotated[int, _model("N", "For the jitter and the faults.")] = 0
    max_p99: Annotated[float | None, _limit("SECONDS", "Of the successful sessions.")] = None
    min_throughput: Annotated[float | None, _limit("R", "Successful sessions a second.")] = None
    max_failed: Annotated[float, _limit("SHARE", "Of the admitted sessions.")] = 0.0
    max_tool_errors: Annotated[float, _limit("SHARE", "Of the tool calls.")] = 0.5
    max_shed: Annotated[float | None, _limit("SHARE", "Of all sessions.")] = None


@dataclass(frozen=True)
class UserOptions:
    """How the users of a load test behave, and how many processes play them."""

    think: Annotated[float, _load("SECONDS", "A user's pause before each answer or turn.")] = 0.0
    approvals: Annotated[
        Literal["approve", "deny"] | None,
        _load("approve|deny", "What users say to an approval.", "it is left waiting"),
    ] = None
    processes: Annotated[int, _load("N", "Share the load among this many generators.")] = 1


@dataclass(frozen=True)
class WireOptions:
    wire: Annotated[
        Literal["compat", "openai", "anthropic", "ollama", "bedrock"] | None,
        _model(
            "PROVIDER",
            "Serve it over HTTP from another process, and call it through the client of compat, "
            "openai, anthropic, ollama or bedrock.",
        ),
    ] = None
    token_rate: Annotated[
        float | None, _model("R", "With --wire, tokens a second in each stream.", "all at once")
    ] = None
    reply_tokens: Annotated[
        int | None, _model("N", "With --wire, pad each answer to this length.")
    ] = None
    rate_limit: Annotated[
        list[str] | None, _model("WHAT=N", "With --wire, the requests or tokens in a minute.")
    ] = None


Temporal = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Temporal's HOST:PORT, through which workers get sessions."
    ),
]
Latency = Annotated[float, _model("SECONDS", "The time to each call's first token.")]
_http = partial(_option, "HTTP")


@dataclass(frozen=True)
class ServeOptions:
    host: Annotated[str, _http("ADDRESS", "Any but loopback needs a token.")] = "127.0.0.1"
    port: Annotated[int, _http("N", "0 picks a free one.")] = 8000
    token: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME:]TOKEN",
            envvar="WEIR_TOKEN",
            help="A caller's bearer token. Repeat it for more.",
            rich_help_panel="HTTP",
        ),
    ] = None
    origin: Annotated[list[str] | None, _http("URL", "A site whose pages can call it.")] = None
    open_pin: Annotated[list[str] | None, _http("NAME", "A pin that callers can set.")] = None
    max_sessions: Annotated[
        int | None, _http("N", "Answer 429 past this many running or queued.", "500")
    ] = None
    temporal: Temporal = None
    takeover: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="The silence after which a session is taken over."),
    ] = 10.0


_console = partial(_option, "Console")


@dataclass(frozen=True)
class ConsoleOptions:
    staff: Annotated[list[str] | None, _console("NAME", "One whose --token can open it.")] = None
    spare_model: Annotated[list[str] | None, _console("SPEC", "One that a fork can use.")] = None
    open: Annotated[
        bool, typer.Option(help="From a terminal, open it in a browser.", rich_help_panel="Console")
    ] = True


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
