"""The options of `weir serve`, `weir console` and `weir worker`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from ._options import in_panel

_http, _console = partial(in_panel, "HTTP"), partial(in_panel, "Console")

Temporal = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="The HOST:PORT of the Temporal server that hands sessions to workers.",
    ),
]


@dataclass(frozen=True)
class ServeOptions:
    host: Annotated[
        str,
        _http("ADDRESS", "The IP address to listen on. Any address but loopback needs --token."),
    ] = "127.0.0.1"
    port: Annotated[int, _http("N", "The port to listen on. With 0, a free one is picked.")] = 8000
    token: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME:]TOKEN",
            envvar="WEIR_TOKEN",
            help="A caller's name and bearer token, of 16 characters or more. With no token, "
            "only this machine can call. Repeat it for more.",
            rich_help_panel="HTTP",
        ),
    ] = None
    origin: Annotated[
        list[str] | None,
        _http(
            "URL",
            "Another origin whose web pages can call the API, as in "
            "https://app.example.com. Repeat it for more.",
        ),
    ] = None
    open_pin: Annotated[
        list[str] | None,
        _http("NAME", "A pin that callers can set when they start a session. Repeat it for more."),
    ] = None
    max_sessions: Annotated[
        int | None,
        _http(
            "N",
            "Answer 429 while this many sessions are running, or are waiting for a worker.",
            "500",
        ),
    ] = None
    temporal: Temporal = None
    takeover: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            help="How long a server or worker can be silent before another takes over its "
            "sessions.",
        ),
    ] = 10.0


@dataclass(frozen=True)
class ConsoleOptions:
    staff: Annotated[
        list[str] | None,
        _console(
            "NAME",
            "The name of a --token that can open the console, and reach every session. "
            "Repeat it for more.",
        ),
    ] = None
    spare_model: Annotated[
        list[str] | None,
        _console(
            "SPEC",
            "Another model that forks can choose, written as for --model. Repeat it for more.",
        ),
    ] = None
    open: Annotated[
        bool,
        typer.Option(
            help="Open the console in a browser, if the command is run from a terminal.",
            rich_help_panel="Console",
        ),
    ] = True
