"""`weir chat`. The bus runs in a thread of its own, so that the terminal's stays free to read."""

import sys
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import redirect_stdout, suppress
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from rich.console import Console

from weir.actors import Retracted, Token, as_text
from weir.bus import Closed, ConfigError, Session, Turn, WeirError
from weir.telemetry import Telemetry

from ._options import TraceOptions
from ._record import Record
from ._report import headline, progress_line
from ._target import Target, parse_pins
from ._telemetry import observed
from ._terminal import complain, console, plain, print_json

_MAX_LINE_CHARS = 100_000
_HELP = "/pin NAME=VALUE sets a pin, and /quit or Ctrl-D leaves. Ctrl-C stops a reply."


def chat(target: Target, tracing: TraceOptions, as_json: bool) -> bool:
    """Whether the session lasted until the user left."""
    screen = console(stderr=as_json)
    with (
        redirect_stdout(sys.stderr if as_json else sys.stdout),
        observed(target.bus, tracing) as telemetry,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(target.open()),
    ):
        session = portal.call(target.session)
        talk = _Chat(target, session, portal, screen, telemetry)
        model = f"Model: {target.model_label}. " if target.model_label else ""
        console(stderr=True).print(plain(model + _HELP, "dim"))
        lasted = talk.converse()
    if as_json:
        print_json({"session": session.id, "turns": [turn.as_json() for turn in talk.turns]})
    return lasted


class _Chat:
    def __init__(
        self,
        target: Target,
        session: Session,
        portal: BlockingPortal,
        screen: Console,
        telemetry: Telemetry,
    ) -> None:
        self.turns: list[Record] = []
        self._target = target
        self._session = session
        self._portal = portal
        self._screen = screen
        self._telemetry = telemetry

    def converse(self) -> bool:
        while (line := _read_line()) not in (None, "/quit", "/exit"):
            try:
                if line.startswith("/pin "):
                    self._pin(parse_pins([line.removeprefix("/pin ")]))
                elif line in ("/pin", "/help"):
                    self._screen.print(_HELP)
                elif line:
                    self._take_turn(self._target.request(line))
            except Closed as error:
                complain(str(error))
                return False
            except WeirError as error:
                complain(str(error))
        return True

    def _pin(self, pins: Mapping[str, str]) -> None:
        self._portal.call(lambda: self._session.pin(**pins))
        self._screen.print(plain(f"Pins: {as_text(self._session.pins)}", "dim"))

    def _take_turn(self, request: object) -> None:
        target, session = self._target, self._session
        turn = self._portal.call(
            lambda: session.start(target.actor, request, timeout=target.timeout, buffer=100_000)
        )
        showing: Future[None] = self._portal.start_task_soon(self._show, turn)
        try:
            showing.result()
        except KeyboardInterrupt:
            self._portal.call(turn.cancel)
            showing.result()

    async def _show(self, turn: Turn[Any]) -> None:
        record, screen, streamed = self._target.new_record(self._session), self._screen, ""
        progress = console(stderr=True)
        async for event in turn.events:
            record.add(event)
            if isinstance(event, Token) and event.answer and screen.is_terminal:
                streamed += event.text
                screen.print(plain(event.text), end="", soft_wrap=True)
            elif isinstance(event, Retracted) and streamed:
                streamed = ""
                screen.print(plain(" (not the answer)", "dim"))
            elif line := progress_line(event):
                progress.print(line, style="dim", no_wrap=True, overflow="ellipsis")
        record.reply, record.error = self._session.redact(turn.reply), turn.error
        if streamed:
            screen.print()
        if not (record.done and streamed.strip() == as_text(turn.reply)):
            screen.print(headline(record, label_success=False), soft_wrap=True)
        known = len(self.turns[-1].order_lines) if self.turns else 0
        with suppress(ConfigError):  # the session has closed, and its shop with it
            self._target.note_orders(self._session, record)
        for order in record.order_lines[known:]:
            screen.print(plain(f"New order in the shop: {order}", "bold"))
        record.trace_id = turn.trace_id
        record.jaeger_link = turn.trace_id and self._telemetry.jaeger_link(turn.trace_id)
        if record.jaeger_link:
            progress.print(plain(f"Jaeger: {record.jaeger_link}", "dim"), soft_wrap=True)
        self.turns.append(record)


def _read_line() -> str | None:
    try:
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401 - importing it gives input() editing and history
            return input("> ").strip()
        line = sys.stdin.readline(_MAX_LINE_CHARS + 1)
    except (EOFError, KeyboardInterrupt):
        print(file=sys.stderr)
        return None
    except UnicodeDecodeError:
        raise ConfigError("The input is not UTF-8. Save it as UTF-8.") from None
    if len(line) > _MAX_LINE_CHARS:
        raise ConfigError(f"A line is over {_MAX_LINE_CHARS:,} characters. Send less at once.")
    return line.lstrip("\ufeff").strip() if line else None
