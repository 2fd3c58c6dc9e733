"""The options of `weir load`. The servers share those of the simulated model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from .._options import in_panel

_load, _model, _limit = (partial(in_panel, p) for p in ("Load", "Simulated model", "Thresholds"))

LoadJournal = Annotated[
    str | None,
    typer.Option(
        "--journal",
        metavar="WHERE",
        help="Record the test's sessions in this journal: a SQLite file or a postgresql:// "
        "URL. WEIR_JOURNAL is ignored, since it is likely to name the journal of real "
        "sessions.",
    ),
]
Latency = Annotated[
    float, _model("SECONDS", "How long the simulated model takes to begin each answer.")
]


@dataclass(frozen=True)
class LoadOptions:
    tasks: Annotated[
        Path | None,
        _load("FILE", "A file of tasks to use in turn, one on each line, as text or JSON."),
    ] = None
    url: Annotated[
        str | None,
        _load(
            "URL",
            "Send the load to the weir serve at this address, and run no app here. Its "
            "token is read from WEIR_TOKEN.",
        ),
    ] = None
    sessions: Annotated[
        int | None,
        _load("N", "How many sessions to run in all, or at each level of --sweep.", "100"),
    ] = None
    concurrency: Annotated[
        int | None, _load("C", "How many sessions to keep running at once.", "10")
    ] = None
    sweep: Annotated[
        str | None,
        _load(
            "C,C,...",
            "Run the test at each of these levels of concurrency, as in 1,10,100, and plot "
            "the latency.",
        ),
    ] = None
    rate: Annotated[
        float | None,
        _load(
            "R",
            "Start this many sessions a second, however many are still running. It needs "
            "--duration, and replaces --sessions and --concurrency.",
        ),
    ] = None
    duration: Annotated[
        float | None, _load("SECONDS", "How long to keep starting sessions at --rate.")
    ] = None
    max_sessions: Annotated[
        int | None,
        _load(
            "N",
            "Refuse new sessions while this many are open. The report counts them as shed.",
            "500 with --rate",
        ),
    ] = None
    model_timeout: Annotated[
        float | None,
        _load(
            "SECONDS",
            "Give up a model call that has been silent for this long.",
            "the app's own, or from 5 with hang faults",
        ),
    ] = None
    latency: Latency = 0.0
    jitter: Annotated[
        float,
        _model(
            "SHARE",
            "Vary --latency and --think at random by up to this share, from 0 to 1, either way.",
        ),
    ] = 0.0
    faults: Annotated[
        str | None,
        _model(
            "SHARE",
            "The share of model calls that go wrong, as in 0.1. Or give a share for each "
            "kind, as in throttle=0.05,cut=0.01. The kinds are throttle, error, cut, json "
            "and hang.",
        ),
    ] = None
    seed: Annotated[int, _model("N", "The random seed for --jitter and --faults.")] = 0
    max_p99: Annotated[
        float | None,
        _limit(
            "SECONDS",
            "Fail if the 99th percentile of the successful sessions' latency is over this.",
        ),
    ] = None
    min_throughput: Annotated[
        float | None, _limit("R", "Fail if fewer sessions than this succeed in a second.")
    ] = None
    max_failed: Annotated[
        float,
        _limit("SHARE", "Fail if more than this share of the admitted sessions fail, from 0 to 1."),
    ] = 0.0
    max_tool_errors: Annotated[
        float, _limit("SHARE", "Fail if more than this share of the tool calls fail, from 0 to 1.")
    ] = 0.5
    max_shed: Annotated[
        float | None,
        _limit(
            "SHARE",
            "Fail if more than this share of all sessions are refused as overload, from 0 to 1.",
        ),
    ] = None


@dataclass(frozen=True)
class UserOptions:
    """How the simulated users of a load test behave, and how many processes play them."""

    think: Annotated[
        float,
        _load(
            "SECONDS",
            "How long a simulated user pauses before each later turn, and before answering "
            "an approval. It is not counted as latency.",
        ),
    ] = 0.0
    approvals: Annotated[
        Literal["approve", "deny"] | None,
        _load(
            "approve|deny", "How the simulated users answer every approval.", "it is left waiting"
        ),
    ] = None
    processes: Annotated[
        int, _load("N", "Generate the load from this many processes, and merge their figures.")
    ] = 1


@dataclass(frozen=True)
class WireOptions:
    wire: Annotated[
        Literal["compat", "openai", "anthropic", "ollama", "bedrock"] | None,
        _model(
            "PROVIDER",
            "Serve the simulated model over HTTP from another process, and call it through "
            "this provider's real client: compat, openai, anthropic, ollama or bedrock.",
        ),
    ] = None
    token_rate: Annotated[
        float | None,
        _model("R", "With --wire, how many tokens a second each answer streams.", "all at once"),
    ] = None
    reply_tokens: Annotated[
        int | None, _model("N", "With --wire, pad each answer to this many tokens.")
    ] = None
    rate_limit: Annotated[
        list[str] | None,
        _model(
            "WHAT=N",
            "With --wire, answer 429 past this many requests or tokens in a minute, as in "
            "requests=500,tokens=200000.",
        ),
    ] = None
