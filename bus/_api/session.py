"""One user's work: turns in order, with state that lasts until the session closes."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self, TypeVar

import anyio
import msgspec

from .._app.actor import Actor, Topic
from .._app.checks import require_loop
from .._effects.turns import Decision
from .._messages.artifacts import Artifacts
from .._messages.attachments import Attachment, File
from .._runtime import detached
from .._runtime.crossing import attach
from .._runtime.frame import Frame, running_call
from .._runtime.readers import EventStream
from .._runtime.tasks import GRACE_S
from .._runtime.turn import Turn
from ..errors import WeirError
from ..events import Question
from .open_session import OpenSession

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")

_NO_FILES = nullcontext()


class Session:
    """Made by `Bus.session`. It can be used, and closed, from any task on the bus's event loop."""

    def __init__(self, opened: OpenSession) -> None:
        self.id = opened.state.id
        self._opened, self._state, self._turns = opened, opened.state, opened.turns

    @property
    def closed(self) -> bool:
        """Whether it has stopped taking turns."""
        return self._opened.closing

    @property
    def pins(self) -> Mapping[str, Any]:
        return self._state.pins.merged()

    @property
    def spent(self) -> Mapping[str, float]:
        return dict(self._state.meters.spent)

    @property
    def artifacts(self) -> Artifacts:
        return self._state.artifacts

    @property
    def questions(self) -> tuple[Question, ...]:
        """All that waits for a person."""
        return self._turns.ledger.questions

    @property
    def turns(self) -> tuple[Turn[Any], ...]:
        """The last turn to have ended, and then those that have not."""
        unfinished = (runner.turn for runner in self._turns.unfinished.values())
        return (*filter(None, [self._turns.latest]), *unfinished)

    def pin(self, **pins: Any) -> None:
        """Set or replace pins, for every message delivered from now on."""
        self._state.pins.set(self._state.bus.topology.checked_pins(pins))
        self._opened.recorder.note_pins()

    def dep(self, kind: type[T]) -> T:
        """A dependency, once `async with` or the first message has opened them."""
        return self._state.dep(kind)

    def redact(self, value: T) -> T:
        """As `Context.redact`, for a reply that is about to be shown or logged."""
        return self._state.secrets.redact(value)

    async def ask(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        attachments: Sequence[File | Attachment] = (),
    ) -> Reply:
        """Take a turn, after those sent before it. Cancelling the caller cancels the turn.

        Raises `Waiting` if the turn can go no further without a person. The `attachments` are
        stored as artifacts, and their references go with the request.
        """
        runner = self._turns.runner(frame := self._next_frame(pins, budget))
        with self._attached(frame, actor, attachments) if attachments else _NO_FILES:
            runner.start(actor, request, timeout, running_call())
        turn: Turn[Reply] = runner.turn
        try:
            await turn._ended.wait()
        except BaseException:
            # Passed on this way, asyncio's one-off cancellation is as lasting as our own.
            turn.cancel()
            with anyio.move_on_after(GRACE_S, shield=True):
                await turn._ended.wait()
            raise
        return await turn.result()

    def start(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        buffer: int = 1_000,
        attachments: Sequence[File | Attachment] = (),
    ) -> Turn[Reply]:
        """Like `ask`, in the background. A refused request is raised here, before any work."""
        runner = self._turns.runner(frame := self._next_frame(pins, budget), buffer)
        runner.listen()
        try:
            with self._attached(frame, actor, attachments) if attachments else _NO_FILES:
                runner.start(actor, request, timeout, None)
        except WeirError:
            runner.turn.events.close()
            raise
        return runner.turn

    async def tell(self, actor: Actor[Request, Any], message: Request) -> None:
        """As `Context.tell`. It waits behind turns only under a journal, where it is one."""
        await self._turns.tell(self._next_frame(), actor, message)
        await self._opened.recorder.flush()

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """As `Context.publish`, for a topic given to the bus."""
        forward = self._turns.forwarder(topic)
        reached = await detached.publish(self._next_frame(), topic, message, forward)
        await self._opened.recorder.flush()
        return reached

    async def approve(self, id: str, *, by: str = "") -> Turn[Any]:
        """Agree to what the question with this id shows. Returns the turn, which goes on."""
        return await self._answer(id, "approve", None, "", by)

    async def answer(self, id: str, value: object, *, by: str = "") -> Turn[Any]:
        """Reply to an actor's question. If `value` is of the wrong type, it is asked again."""
        return await self._answer(id, "answer", value, "", by)

    async def deny(self, id: str, note: str = "", *, by: str = "") -> Turn[Any]:
        """Refuse an approval or a question. Whoever asked gets `Denied`, with the `note`."""
        return await self._answer(id, "deny", None, note, by)

    async def settle(
        self, id: str, *, happened: bool, result: object = None, by: str = ""
    ) -> Turn[Any]:
        """Say whether an effect in doubt took place. `result` is what it would have returned."""
        return await self._answer(id, "happened" if happened else "did_not_happen", result, "", by)

    def events(self, *, buffer: int = 1_000) -> EventStream:
        """Every event from now until the session closes. Past `buffer`, the oldest are missed."""
        self._opened.require_open()
        return self._state.readers.add(buffer, None)

    async def close(self, *, timeout: float | None = None) -> None:
        """Take no more turns, let work finish for `timeout` seconds, cancel the rest, clean up.

        Cancelling this wait does not stop the closing. The session's own handlers do not wait.
        """
        require_loop(self._state.loop)
        self._opened.begin_closing(timeout)
        inside = (call := running_call()) and call.frame.session is self._state
        if (closer := self._opened.closer) and not (inside or closer.done()):
            await asyncio.wait([closer])

    async def __aenter__(self) -> Self:
        self._opened.require_open()
        try:
            if self._state.deps:
                with anyio.move_on_after(self._state.bus.limits.timeout):
                    await self._state.deps.open()
        except BaseException as error:
            await self.__aexit__(type(error))
            raise
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None or issubclass(error, Exception):
            await self.close()
        else:
            with anyio.CancelScope(shield=True):
                await self.close(timeout=0)

    def _next_frame(
        self, pins: Mapping[str, Any] | None = None, budget: Mapping[str, float] | None = None
    ) -> Frame:
        self._opened.require_open()
        return self._turns.next_frame(pins, budget)

    @contextmanager
    def _attached(
        self, frame: Frame, actor: Actor[Any, Any], files: Sequence[File | Attachment]
    ) -> Iterator[None]:
        """If the request is refused, the files that came with it give their room back."""
        store = self._state.artifacts
        held = store._ids()
        frame.attachments = attach(store, actor, files)
        try:
            yield
        except WeirError:
            for attachment in frame.attachments:
                if attachment.id not in held:
                    store.drop(attachment)
            raise

    async def _settle_key(self, token: str, happened: bool, result: object, by: str) -> None:
        """Pass on what a person has said of a scoped key, if this session is in doubt about it."""
        ledger = self._turns.ledger
        for record in () if self.closed else ledger.in_state("doubt"):
            if record.hold and record.hold.token == token:
                asked = ledger.question_about(record).id
                await self.settle(asked, happened=happened, result=result, by=by)

    async def _answer(
        self, id: str, decision: Decision, value: object, note: str, by: str
    ) -> Turn[Any]:
        self._opened.require_open()
        return await self._turns.answer(id, decision, value, note, by)
