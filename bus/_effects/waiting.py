"""What turns wait for, kept so that later turns can know of it while those are parked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from .._messages.attachments import Attachment
from .._runtime.frame import Frame


class Pending(NamedTuple):
    """A call in another turn of the session that waits for a person. `ctx.waiting` lists them."""

    path: str
    """The path of the waiting step, which `ctx.withdraw` takes."""
    turn: int
    """The number of the turn that waits."""
    request: Any
    """The request that the actor which reads `ctx.waiting` was handling in that turn."""
    call: str
    """The waiting step's subject and input, without pins. It is empty for a question."""
    done: tuple[str, ...]
    """A line for each irreversible step that the actor had taken for that request."""
    in_doubt: bool
    """Whether it waits for an effect in doubt to be settled, and not for an answer of its own."""
    attachments: tuple[Attachment, ...] = ()
    """The files that came with `request`."""


class WaitingStep(msgspec.Struct, omit_defaults=True):
    """A step that waits for a person. `above` has the path of each enclosing call, by actor."""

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
        """An actor sees only what waits at or below itself, so that no data bypasses a boundary."""
        for path, step in sorted(self.steps.items(), key=lambda item: item[1].turn):
            if frame.call and step.turn != frame.turn and frame.sender.name in step.above:
                call = self.calls[step.above[frame.sender.name]]
                try:
                    request = frame.call.route.request.schema._decode(call.request)
                # The request's type has changed, so that turn cannot be resumed either.
                except ValueError:
                    continue
                yield Pending(
                    path, step.turn, request, step.call, call.done, step.in_doubt, call.attachments
                )
