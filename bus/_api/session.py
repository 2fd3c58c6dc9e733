"""The `Session`, which holds one user's turns and state until it closes."""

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
    """One user's conversation, with its own state, budget, pins, artifacts and events.

    Get one from `Bus.session`, `Bus.find`, `Bus.resume` or `Bus.fork`. Its turns run one at a time,
    in the order sent. It can be used, and closed, from any task on the bus's event loop.
    `async with` opens its dependencies at once, and closes it afterwards.
    """

    def __init__(self, opened: OpenSession) -> None:
        self.id = opened.state.id
        """The session's id."""
        self._opened, self._state, self._turns = opened, opened.state, opened.turns

    @property
    def closed(self) -> bool:
        """Whether the session has stopped taking turns. It may still be finishing earlier ones."""
        return self._opened.closing

    @property
    def pins(self) -> Mapping[str, Any]:
        """The session's pins, as JSON values, including any defaults that handlers have set."""
        return self._state.pins.merged()

    @property
    def spent(self) -> Mapping[str, float]:
        """What the session has spent so far, by meter."""
        return dict(self._state.meters.spent)

    @property
    def artifacts(self) -> Artifacts:
        """The session's store of bulky text and files."""
        return self._state.artifacts

    @property
    def questions(self) -> tuple[Question, ...]:
        """The approvals, questions and effects in doubt that wait for a person."""
        return self._turns.ledger.questions

    @property
    def turns(self) -> tuple[Turn[Any], ...]:
        """The handle of the last turn to have ended, and then of each that has not ended."""
        unfinished = (runner.turn for runner in self._turns.unfinished.values())
        return (*filter(None, [self._turns.latest]), *unfinished)

    def pin(self, **pins: Any) -> None:
        """Set or replace pins, for every message delivered from now on."""
        self._state.pins.set(self._state.bus.topology.checked_pins(pins))
        self._opened.recorder.note_pins()

    def dep(self, kind: type[T]) -> T:
        """Return the session's dependency of this class, or else the one provided to the bus.

        The session's own dependencies are opened by `async with`, or by its first message.

        Raises:
            ConfigError: There is no object of this class.
        """
        return self._state.dep(kind)

    def redact(self, value: T) -> T:
        """Return a copy with placeholders for the session's secrets, to be shown or logged."""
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
        """Take a turn, after those sent before it, and return the reply.

        Cancelling the call cancels the turn.

        Args:
            actor: One of the actors that the bus was given.
            request: The request, or its JSON as a `msgspec.Raw`.
            timeout: The seconds to allow, including the wait behind earlier turns. `None` means
                `BusLimits.timeout`.
            pins: Pins for this turn alone, which override the session's.
            budget: The most that this turn may spend, by meter. The session's budget holds too.
            attachments: Images or PDFs. They are stored as artifacts, and references to them go
                with the request.

        Raises:
            Waiting: The turn can go no further without a person. It goes on once they answer.
            WeirError: The request was refused, or the turn failed.
        """
        runner = self._turns.runner(frame := self._next_frame(pins, budget))
        with self._attached(frame, actor, attachments) if attachments else _NO_FILES:
            runner.start(actor, request, timeout, running_call())
        turn: Turn[Reply] = runner.turn
        try:
            await turn._ended.wait()
        except BaseException:
            # asyncio cancels a task only once. Cancelling the turn makes that last, as anyio's
            # cancellation does.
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
        """Take a turn in the background, and return its handle at once.

        Args:
            actor: One of the actors that the bus was given.
            request: The request, or its JSON as a `msgspec.Raw`.
            timeout: The seconds to allow, including the wait behind earlier turns. `None` means
                `BusLimits.timeout`.
            pins: Pins for this turn alone, which override the session's.
            budget: The most that this turn may spend, by meter. The session's budget holds too.
            buffer: How many unread events `turn.events` keeps before it drops the oldest.
            attachments: Images or PDFs. They are stored as artifacts, and references to them go
                with the request.

        Raises:
            WeirError: The request was refused, before any work began.
        """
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
        """Send a message without waiting for it to be handled, as `Context.tell` does.

        Under a journal the message is a turn, and so is handled after earlier turns. Without one it
        does not wait for them.
        """
        await self._turns.tell(self._next_frame(), actor, message)
        await self._opened.recorder.flush()

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """Tell every subscriber of a topic that the bus was given, and return how many took it."""
        forward = self._turns.forwarder(topic)
        reached = await detached.publish(self._next_frame(), topic, message, forward)
        await self._opened.recorder.flush()
        return reached

    async def approve(self, id: str, *, by: str = "") -> Turn[Any]:
        """Agree to what an approval shows, and return the turn, which goes on.

        Args:
            id: The id of a question of the kind `"approval"`.
            by: Who agreed, for the record.

        Raises:
            NotFound: The question has been answered, or what it showed has changed.
        """
        return await self._answer(id, "approve", None, "", by)

    async def answer(self, id: str, value: object, *, by: str = "") -> Turn[Any]:
        """Answer an actor's question, and return the turn, which goes on.

        Args:
            id: The id of a question of the kind `"question"`.
            value: The answer. If it is of the wrong type, the question is asked again.
            by: Who answered, for the record.

        Raises:
            NotFound: No question with this id is pending.
        """
        return await self._answer(id, "answer", value, "", by)

    async def deny(self, id: str, note: str = "", *, by: str = "") -> Turn[Any]:
        """Refuse an approval or decline a question, and return the turn, which goes on.

        Args:
            id: The id of the question.
            note: The reason. Whoever asked gets `Denied`, with this note in its text.
            by: Who refused, for the record.

        Raises:
            NotFound: No question with this id is pending.
        """
        return await self._answer(id, "deny", None, note, by)

    async def settle(
        self, id: str, *, happened: bool, result: object = None, by: str = ""
    ) -> Turn[Any]:
        """Say whether an effect in doubt took place, and return the turn that it belongs to.

        Args:
            id: The id of a question of the kind `"doubt"`.
            happened: Whether the effect took place. If not, the call can be made again.
            result: What the call would have returned. `None` stands for a sentence which says that
                a person has confirmed it.
            by: Who says so, for the record.

        Raises:
            NotFound: No question with this id is pending.
        """
        return await self._answer(id, "happened" if happened else "did_not_happen", result, "", by)

    def events(self, *, buffer: int = 1_000) -> EventStream:
        """Return a stream of every event from this moment until the session closes.

        Args:
            buffer: How many unread events to keep. Past that, the oldest are dropped, and the
                reader gets a `Missed` event in their place.

        Raises:
            Overloaded: The session has 256 readers already.
        """
        self._opened.require_open()
        return self._state.readers.add(buffer, None)

    async def close(self, *, timeout: float | None = None) -> None:
        """Take no more turns, let running work finish, cancel what is left, and clean up.

        Cancelling the call does not stop the closing. Called from one of the session's own
        handlers, it begins the closing and returns at once.

        Args:
            timeout: The seconds that running work gets before it is cancelled. `None` means
                `BusLimits.drain_timeout`.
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
        """Store a request's files, and drop the new ones again if the request is refused."""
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
