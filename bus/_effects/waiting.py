"""What turns wait for, kept so that later turns can know of it while those are parked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from .._messages.attachments import Attachment
from .._runtime.frame import Frame


class Pending(NamedTuple):
    """A call in another turn of the session that waits for a person.

    `request` is what the actor that is looking had been asked in that turn, and `done` has a line
    for each irreversible step that it had taken. `call` is the waiting step's subject and input,
    without pins, and is empty for a question. One that is `in_doubt` waits behind a doubt.
    """

    path: str
    turn: int
    request: Any
    call: str
    done: tuple[str, ...]
    in_doubt: bool
    attachments: tuple[Attachment, ...] = ()
    """The files that came with `request`."""


class WaitingStep(msgspec.Struct, omit_defaults=True):
    """`above` has the path of the call to each actor that it is under, by the actor's name."""

    turn: int
    actor: str
    above: dict[str, str]
    digest: str
    call: str = ""
    once: str | None = None
    in_doubt: bool = False


class _WaitingCall(msgspec.Struct, omit_defaults=True):
    request: msgspec.Raw
    done: tuple[str, ...] = ()
    attachments: tuple[Attachment, ...] = ()


class WaitingSteps(msgspec.Struct, omit_defaults=True):
    """Steps and calls by path. A call's request is kept once, however many steps wait under it."""

    steps: dict[str, WaitingStep] = {}
    calls: dict[str, _WaitingCall] = {}

    def add(self, step: Frame, call: str, once: str | None, *, in_doubt: bool) -> None:
        above = {}
        for frame in step.lineage():
            if frame.call and frame.call.frame is frame:
                above[frame.sender.name] = frame.path
                request = msgspec.Raw(frame.call.payload)
                self.calls[frame.path] = _WaitingCall(
                    request, frame.irreversible_steps, frame.attachments
                )
        self.steps[step.path] = WaitingStep(
            step.turn, step.sender.name, above, step.digest, call, once, in_doubt
        )

    def remove(self, path: str) -> None:
        del self.steps[path]
        needed = {path for step in self.steps.values() for path in step.above.values()}
        self.calls = {path: call for path, call in self.calls.items() if path in needed}

    def seen_from(self, frame: Frame) -> Iterator[Pending]:
        """An actor sees only what waits at or below itself, so nothing gets round a boundary."""
        for path, step in sorted(self.steps.items(), key=lambda item: item[1].turn):
            if frame.call and step.turn != frame.turn and frame.sender.name in step.above:
                call = self.calls[step.above[frame.sender.name]]
                try:
                    request = frame.call.route.request.schema._decode(call.request)
                except ValueError:  # its type has changed, so that turn cannot go on either
                    continue
                yield Pending(
                    path, step.turn, request, step.call, call.done, step.in_doubt, call.attachments
                )
