"""`weir chat`. The bus runs in a thread of its own, so that the terminal's stays free to read."""

import io
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import redirect_stdout, suppress
from functools import partial
from typing import Any, Literal

from anyio.from_thread import BlockingPortal, start_blocking_portal
from rich.console import Console

from weir.actors import as_text
from weir.actors.events import Retracted, Token
from weir.bus import File, Session, Turn, WeirError
from weir.bus.errors import Closed, ConfigError, JournalError, Waiting
from weir.telemetry import Telemetry

from .._app.attachments import read_files
from .._app.target import Target
from .._app.telemetry import observed
from .._app.terms import parse_pins
from .._options import TraceOptions
from .._output.questions import ask_in_place, how_to_answer, shown
from .._output.record import Record
from .._output.report import headline, progress_line
from .._output.terminal import complain, console, plain, print_json

_MAX_LINE_CHARS = _EVENT_BUFFER = 100_000
_HELP = (
    "/pin NAME=VALUE sets a pin, /attach PATH adds a file to your next message, "
    "/answer shows what waits, and /quit or Ctrl-D leaves. Ctrl-C stops a reply."
)


def chat(
    target: Target,
    resume: str | None,
    attach: Sequence[str],
    journal: str | None,
    tracing: TraceOptions,
    as_json: bool,
) -> Literal["done", "failed", "waiting"]:
    """Hold the conversation. It counts as failed if the session ended before the user left."""
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8")  # Windows would read a pipe in its code page
    files = read_files(attach, target)
    screen, notes = console(stderr=as_json), console(stderr=True)
    with (
        redirect_stdout(sys.stderr if as_json else sys.stdout),
        observed(target.bus, tracing) as telemetry,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(target.open()),
    ):
        session, resumed = portal.call(_open, target, resume)
        talk = _Chat(target, session, portal, screen, telemetry)
        talk.resumed, talk.files = resumed, files
        model = f"Model: {target.model_label}. " if target.model_label else ""
        notes.print(plain(model + _HELP, "dim"))
        if target.journaled:
            notes.print(plain(f"Session: {session.id}", "dim"))
        lasted = talk.converse()
        questions = portal.call(lambda: session.questions)
        for question in questions if target.journaled else ():
            notes.print(shown(question), how_to_answer(question, journal), sep="\n", soft_wrap=True)
    if as_json:
        print_json({"session": session.id, "turns": [turn.as_json() for turn in talk.turns]})
    return "failed" if not lasted else "waiting" if questions else "done"


async def _open(target: Target, resume: str | None) -> tuple[Session, list[Turn[Any]]]:
    """The session, and any turns that resuming it has set running."""
    session = await target.bus.resume(resume, buffer=_EVENT_BUFFER) if resume else target.session()
    return session, [turn for turn in session.turns if turn.status == "running"]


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
        self.resumed: list[Turn[Any]] = []
        self.files: list[File] = []
        """The files to send with the next message."""
        self._orders_shown = 0
        self._target = target
        self._session = session
        self._portal = portal
        self._screen = screen
        self._telemetry = telemetry

    def converse(self) -> bool:
        line: str | None = "/answer"  # a resumed session may have turns to finish first
        while line not in (None, "/quit", "/exit"):
            try:
                self._obey(line)
            except (Closed, JournalError) as error:
                complain(str(error))
                return False
            except WeirError as error:
                complain(str(error))
            line = _read_line("> ")
        return True

    def _obey(self, line: str) -> None:
        target, session = self._target, self._session
        if line.startswith("/pin "):
            self._pin(parse_pins([line.removeprefix("/pin ")]))
        elif line.startswith("/attach "):
            path = line.removeprefix("/attach ").strip().strip("'\"")
            self.files = read_files([path], target, self.files)
            names = ", ".join(file.name for file in self.files)
            console(stderr=True).print(plain(f"With your next message: {names}", "dim"))
        elif line in ("/pin", "/attach", "/help"):
            self._screen.print(_HELP)
        elif line == "/answer":
            while self.resumed:
                self._follow(self.resumed.pop(0))
            self._ask(None)
        elif line:
            start = partial(session.start, timeout=target.timeout, buffer=_EVENT_BUFFER)
            request, files, self.files = target.request(line), self.files, []
            turn = self._portal.call(partial(start, attachments=files), target.actor, request)
            self._follow(turn)
            self._ask(turn.number)

    def _ask(self, turn: int | None) -> None:
        """Ask the questions of this turn, or of every turn, until one is left for later."""
        session = self._session
        while pending := [
            question
            for question in self._portal.call(lambda: session.questions)
            if turn in (None, question.turn) or question.kind == "doubt"
        ]:
            if not (answer := ask_in_place(pending[0], _read_line)):
                console(stderr=True).print(plain("It waits. /answer asks again.", "dim"))
                return
            self._follow(self._portal.call(answer.give, session, pending[0]))

    def _pin(self, pins: Mapping[str, str]) -> None:
        self._portal.call(lambda: self._session.pin(**pins))
        self._screen.print(plain(f"Pins: {as_text(self._session.pins)}", "dim"))

    def _follow(self, turn: Turn[Any]) -> None:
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
            if isinstance(event, Token) and event.to_user and screen.is_terminal:
                streamed += event.text
                screen.print(plain(event.text), end="", soft_wrap=True)
            elif isinstance(event, Retracted) and streamed:
                streamed = ""
                screen.print(plain(" (not the answer)", "dim"))
            elif line := progress_line(event):
                progress.print(line, style="dim", no_wrap=True, overflow="ellipsis")
        record.note_turn(turn, self._session)
        if streamed:
            screen.print()
        if not (
            isinstance(turn.error, Waiting)
            or (record.done and streamed.strip() == as_text(turn.reply))
        ):
            screen.print(headline(record, label_success=False), soft_wrap=True)
        with suppress(ConfigError):  # the session has closed, and its shop with it
            self._target.note_orders(self._session, record)
        for order in record.order_lines[self._orders_shown :]:
            screen.print(plain(f"Order in the shop: {order}", "bold"))
        self._orders_shown = len(record.order_lines)
        record.jaeger_link = turn.trace_id and self._telemetry.jaeger_link(turn.trace_id)
        if record.jaeger_link:
            progress.print(plain(f"Jaeger: {record.jaeger_link}", "dim"), soft_wrap=True)
        self.turns.append(record)


def _read_line(prompt: str) -> str | None:
    try:
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401 - importing it gives input() editing and history
            return input(prompt).strip()
        line = sys.stdin.readline(_MAX_LINE_CHARS + 1)
    except (EOFError, KeyboardInterrupt):
        print(file=sys.stderr)
        return None
    except UnicodeDecodeError:
        raise ConfigError("The input is not UTF-8. Save it as UTF-8.") from None
    if len(line) > _MAX_LINE_CHARS:
        raise ConfigError(f"A line is over {_MAX_LINE_CHARS:,} characters. Send less at once.")
    return line.lstrip("\ufeff").strip() if line else None
