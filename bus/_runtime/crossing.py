"""Taking a message, its attachments or an error across one direction of a boundary."""

from collections.abc import Sequence
from typing import Any

from .._app.actor import Actor
from .._app.topology import Gate
from .._messages.artifacts import Artifacts
from .._messages.attachments import Attachment, File
from .._messages.doubt import may_have_acted, unsure
from .._messages.failures import capped_copy, first_cause, text_of
from .._messages.schema import Delivery
from .._messages.text import size_of
from ..errors import ActorFailed, SchemaViolation, WeirError
from .frame import Frame
from .tasks import log_failure


def cross(
    frame: Frame, gate: Gate, message: object, subject: str, *, may_spill: bool = True
) -> Delivery:
    session = frame.session
    pins = frame.all_pins() if gate.schema.pins else {}
    spill = session.artifacts.put if may_spill else None
    return gate.schema._cross(message, gate.cap, pins, session.secrets, spill, subject)


def attach(
    store: Artifacts, actor: Actor[Any, Any], files: Sequence[File | Attachment]
) -> tuple[Attachment, ...]:
    """Store the files of a request to `actor`, and give the references that go with it."""
    if files and isinstance(actor, Actor) and not actor.boundary.attachments:
        raise SchemaViolation(
            f"{actor.name} takes no attachments. Leave them out, or change its boundary."
        )
    return store._attach(files)


def cross_failure(frame: Frame, gate: Gate, raised: BaseException) -> Delivery:
    """Take a handler's exception across the boundary, or an error could bypass the reply cap."""
    whole = as_weir_error(frame, raised)
    error = fitted(frame, gate, whole)
    if may_have_acted(raised) and not may_have_acted(error):
        unsure(error)
    size = size_of(text_of(whole))
    clipped = size > gate.cap.bytes
    return Delivery(error, text_of(error).encode(), "clipped" if clipped else "passed", size)


def as_weir_error(frame: Frame, raised: BaseException) -> WeirError:
    """Keep a `WeirError` as it is. Log any other exception, and return `ActorFailed` for it."""
    if isinstance(raised := first_cause(raised), WeirError):
        return raised
    name = frame.sender.name
    log_failure(f"{name} crashed at {frame.path}", raised, frame.session.secrets)
    return ActorFailed(f"{name} raised {type(raised).__name__}: {text_of(raised)}")


def fitted(frame: Frame, gate: Gate, error: WeirError) -> WeirError:
    redact = frame.session.secrets.redact_text
    return capped_copy(error, gate.cap.bytes, redact, frame.irreversible_steps)
