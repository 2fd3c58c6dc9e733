"""Where one run of a turn stands in its record: replaying it, adding to it, or suspended."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._runtime.call import ActorCall
from .._runtime.frame import Frame
from .._runtime.recorder import Recorder
from .._runtime.state import SessionPins
from .._runtime.tasks import Tasks
from ..errors import (
    ConfigError,
    DeadlineExceeded,
    Diverged,
    Waiting,
    WeirError,
)
from .format import (
    Applied,
    Checkpoint,
    Ended,
    Entry,
    Intent,
    Pins,
    Placed,
    Restarted,
    Sent,
    TurnEntry,
    ending_of,
)
from .replayer import Replayer
from .session_log import SessionLog

TIME_DIGITS = 4


class TurnRun(Recorder):
    """The base of `TurnRecorder`.

    It also keeps the pins and checkpoints in step with the record.
    """

    durable = True

    def __init__(
        self, log: SessionLog, turn: int, entries: Sequence[TurnEntry], at: float | None = None
    ) -> None:
        """`at` is when the turn began, if that is known."""
        self.replayer = Replayer(entries, log.turns.idle, self._cut, self._go_live)
        self.offline = log.offline
        self.replaying = self.offline or self.replayer.next is not None
        self.begun = False
        self.told = Tasks(log.session.secrets)
        self._log, self._session, self._turn, self._length = log, log.session, turn, len(entries)
        self._restarts = sum(isinstance(entry, Restarted) for entry in entries)
        self._trouble: WeirError | None = None
        """The first error in the replay from a call that did not fail when it was recorded."""
        self._checkpoints = dict(self.replayer.checkpoints)
        self._calls: dict[str, ActorCall] = {}
        self._at, self._whole = at, bool((ending := ending_of(entries)) and ending.rank)
        self._began_at = self._session.loop.time()

    async def begin(self) -> None:
        log = self._log
        log.checkpoints.go_back_to(self._checkpoints.values())
        await log.flush()
        await log.resource_opened()
        self.begun, self._began_at = True, self._session.loop.time()
        log.follow_pins_with(self._record_pins)
        if self._session.pins.merged():
            log.note_pins()
        self.replayer.advance()

    def end(self) -> None:
        self._record_checkpoints()
        self._log.follow_pins_with(None)

    def record(self, entry: Entry) -> None:
        self._length += 1
        if self._at and isinstance(entry, Placed):
            entry.t = round(time.time() - self._at, TIME_DIGITS)
        self._log.append(self._turn, self._length, entry)

    def abort(self, reason: WeirError) -> None:
        for call in [*self._calls.values(), *self._session.calls]:
            if call.frame.recorder is self:
                call.abort(reason)

    def suspend(self, reason: WeirError) -> None:
        self.suspended = self.suspended or reason
        self.abort(reason)
        self.replayer.stop()

    def give_up(self) -> None:
        """Suspend the turn, because its replay has come to a standstill before the record's end."""
        # A mistake in the setup is the likely cause, so it is reported in place of Diverged.
        if isinstance(trouble := self._trouble, ConfigError):
            self.suspend(trouble)
        else:
            what = self.replayer.describe_divergence()
            if trouble:
                what += f", after a call failed with {type(trouble).__name__}: {trouble}"
            self._diverge(what.removesuffix("."))

    def session_pins(self, frame: Frame) -> SessionPins:
        """The session's pins, which during a replay are those that were recorded at that point."""
        return self.replayer.pins if self.replaying else self._session.pins

    def pin(self, frame: Frame, pins: Mapping[str, Any], *, defaults: bool) -> None:
        if not frame.within:
            if self.replayer.find(Applied, path := frame.child("pin").path):
                # It was applied when it was recorded, and a later turn may have changed the pin
                # since.
                return
            self.record(Applied(path=path))
        super().pin(frame, pins, defaults=defaults)

    async def _reach(self, entry: Sent | Intent | Ended, frame: Frame) -> None:
        self._check_suspended()
        await self.replayer.reach(entry, frame)
        self._check_suspended()

    async def _until_live(self, frame: Frame, what: str) -> None:
        """Wait until unrecorded work may run. `what` describes it, and is followed by its path."""
        if self.replaying and not frame.inner:
            await self.replayer.catch_up(frame, f"{what} {frame.path}")
        self._check_suspended()
        if self.offline and not self._whole:
            self.suspend(Waiting("the record of the turn ends here."))
            self._check_suspended()
        if self.offline:
            raise self._diverge(
                f"the code now reaches {what} {frame.path}, which the journal did not record"
            )

    def _diverge(self, what: str) -> Diverged:
        remedy = "" if self.offline else " Go back to the old code, or restart the turn."
        verb = "replayed" if self.offline else "resumed"
        error = Diverged(f"Turn {self._turn} cannot be {verb}: {what}.{remedy}")
        self.suspend(error)
        return error

    def _check_suspended(self) -> None:
        if self.suspended:
            raise type(self.suspended)(*self.suspended.args)

    def _let_go(self, frame: Frame) -> None:
        self._calls.pop(frame.path, None)
        if self.replaying and not self.suspended:
            self.replayer.let_go(frame.path)

    def _cut(self, path: str) -> None:
        if call := self._calls.get(path):
            call.abort(DeadlineExceeded("it was cut short here when it was recorded."))

    def _go_live(self) -> None:
        """End the replay, and change from the recorded pins to the session's latest ones."""
        if self.replaying and not self.offline:
            self.replaying = False
            self._session.pins.lay_over(self.replayer.pins)
            if self._session.pins != self.replayer.pins:
                self._log.note_pins()

    def _record_pins(self) -> None:
        if not self.replaying:
            self.record(Pins(self._session.pins.fixed, self._session.pins.defaults))

    def _record_checkpoints(self) -> None:
        try:
            for name, saved in self._log.checkpoints.save():
                if not (last := self._checkpoints.get(name)) or last.saved != saved:
                    self._checkpoints[name] = checkpoint = Checkpoint(name, saved)
                    self.record(checkpoint)
        except ConfigError as error:
            self._log.fail(error)
