"""`weir serve`, `weir console` and `weir worker`, which run until they are told to stop."""

import asyncio
import signal
import socket
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from ipaddress import ip_address
from threading import Thread

import anyio

from weir.bus import BusLimits
from weir.bus.errors import ConfigError
from weir.service import Service, worker

from ._app.journal import open_journal, with_lasting_shop
from ._app.target import Target
from ._app.telemetry import observed
from ._load.options import WireOptions
from ._load.provider import Provider
from ._options import AppOptions, TraceOptions
from ._output.terminal import console, plain
from ._process import prepare_for_many_sessions
from ._serve_options import ConsoleOptions, ServeOptions

_DEFAULT_JOURNAL = "weir.db"
_MAX_SESSIONS = 500
_LAST_REQUESTS_S = 5
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")  # the last is Ctrl-Break, which only Windows has


def serve(
    app: AppOptions,
    options: ServeOptions,
    journal: str | None,
    latency: float,
    wire: WireOptions,
    tracing: TraceOptions,
    page: ConsoleOptions | None = None,
) -> None:
    provider = Provider.of(wire, latency)
    if options.temporal and (app.model or app.shop or provider.is_asked_for):
        raise ConfigError(
            "With --temporal, give --model, --shop, --latency and --wire to the workers."
        )
    if page and page.spare_model and options.temporal:
        raise ConfigError(
            "With --temporal, a fork runs on the workers' model. Leave out --spare-model."
        )
    limit = _MAX_SESSIONS if options.max_sessions is None else options.max_sessions
    target = _target(app, journal, provider, BusLimits(max_sessions=limit))
    target = replace(target, spare=page.spare_model or ()) if page else target
    target.require_max_sessions(options.max_sessions)
    service = Service(
        target.bus,
        temporal=options.temporal,
        takeover=options.takeover,
        pins=target.pins,
        budget=target.budget,
        open_pins=options.open_pin or (),
        timeout=target.timeout,
        labels=target.labels,
    )
    api = service.asgi(
        tokens=_tokens(options.token or ()),
        origins=options.origin or (),
        staff=(page and page.staff) or (),
        console=page is not None,
    )
    import uvicorn  # `asgi` has already raised if the extra is missing

    class Server(uvicorn.Server):
        capture_signals = nullcontext  # type: ignore[assignment]

    config = uvicorn.Config(
        api, lifespan="off", log_config=None, timeout_graceful_shutdown=_LAST_REQUESTS_S
    )
    config.proxy_headers = False

    async def run(target: Target, listener: socket.socket) -> None:
        server, (host, port, *_) = Server(config), listener.getsockname()
        with _stop_requests() as stop:
            models = nullcontext() if options.temporal else target.with_models()
            async with models, service, anyio.create_task_group() as tasks:
                tasks.start_soon(server.serve, [listener])
                url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
                label = None if options.temporal else target.model_label
                doing = f"Serving {target.actor.name} at {url}"
                doing += f"\nConsole: {url}/console/" if page else ""
                if page and page.open and sys.stderr.isatty():
                    Thread(target=webbrowser.open, args=[f"{url}/console/"], daemon=True).start()
                await _until_stopped(doing, label, stop)
                # Drain before HTTP stops, so that callers can still fetch the last results.
                await service.drain()
                server.should_exit = True

    prepare_for_many_sessions()
    with (
        _listen(options) as listener,
        provider.serving(target) as server,
        observed(target.bus, tracing),
    ):
        anyio.run(run, provider.given_to(target, server), listener)


def work(
    app: AppOptions,
    temporal: str | None,
    journal: str | None,
    concurrency: int,
    latency: float,
    wire: WireOptions,
    tracing: TraceOptions,
) -> None:
    if app.pins or app.budget or app.timeout:
        raise ConfigError(
            "A worker takes pins, budgets and deadlines from the server. "
            "Give --pin, --budget and --timeout to `weir serve`."
        )
    if not (temporal and journal):
        raise ConfigError("A worker needs --temporal HOST:PORT and --journal postgresql://….")
    provider = Provider.of(wire, latency)
    target = _target(app, journal, provider, None)
    working = worker(target.bus, temporal, concurrency=concurrency, labels=target.labels)

    async def run(target: Target) -> None:
        with _stop_requests() as stop:
            async with target.with_models(), working:
                await _until_stopped(f"Working for {target.actor.name}", target.model_label, stop)

    prepare_for_many_sessions()
    with provider.serving(target) as server, observed(target.bus, tracing):
        anyio.run(run, provider.given_to(target, server))


def _target(
    app: AppOptions, journal: str | None, provider: Provider, limits: BusLimits | None
) -> Target:
    where = journal or _DEFAULT_JOURNAL
    target = Target.choose(with_lasting_shop(app, where), limits, open_journal(journal))
    if not target.journaled and (default := open_journal(where)):
        target.bus.with_journal(default)
    provider.check(target)
    return target


@contextmanager
def _stop_requests() -> Iterator[anyio.Event]:
    """An event that a stop signal sets. On Windows the event loop takes no signal handlers."""
    loop, stop = asyncio.get_running_loop(), anyio.Event()
    with ExitStack() as stack:
        for name in _STOP_SIGNALS:
            if number := getattr(signal, name, None):
                before = signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
                stack.callback(signal.signal, number, before)
        yield stop


async def _until_stopped(doing: str, model: str | None, stop: anyio.Event) -> None:
    screen = console(stderr=True)
    screen.print(plain(doing + (f"\nModel: {model}" if model else "")), soft_wrap=True)
    await stop.wait()
    screen.print("Draining. What does not finish is carried on later.")


def _tokens(given: Sequence[str]) -> dict[str, str] | None:
    tokens = {name: token for name, _, token in (entry.rpartition(":") for entry in given)}
    if len(tokens) < len(given):
        raise ConfigError("Each caller needs a name of its own. Write --token NAME:TOKEN.")
    return tokens or None


def _listen(options: ServeOptions) -> socket.socket:
    host = "127.0.0.1" if options.host == "localhost" else options.host
    try:
        address = ip_address(host)
        if not (address.is_loopback or options.token):
            raise ConfigError(
                f"At {host}, anyone could spend your budget and use your tools. "
                "Give --token or set WEIR_TOKEN, or stay on 127.0.0.1."
            )
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        return socket.create_server((host, options.port), family=family, backlog=2_048)
    except (ValueError, OverflowError, OSError) as error:
        raise ConfigError(
            f"Nothing can be served at {host}, port {options.port}: {error}. "
            "Give --host an IP address of this machine, and --port a free one."
        ) from None
