"""Messages that nobody waits for: told to one actor, or published to a topic's subscribers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from opentelemetry.trace import SpanKind

from .._app.actor import Actor, Topic
from .._app.topology import Route
from ..errors import ConfigError, UndeclaredCall, WeirError
from .call import ActorCall
from .crossing import cross
from .frame import Frame
from .mailbox import Ticket
from .reporting import Way, reason_for, report
from .tracing import in_span


async def tell(
    sender: Frame,
    actor: Actor[Any, Any],
    message: object,
    route: Route | None = None,
    *,
    held: tuple[Ticket, ...],
) -> None:
    call = ActorCall(sender, actor, detached=True)
    await sender.recorder.send(call, message, route)
    await call.wait_for_room(held)
    sender.recorder.told_tasks(sender).spawn(_deliver(call), call.frame.path)


async def _deliver(call: ActorCall) -> None:
    # A failure has already been reported as a dead letter.
    with suppress(WeirError):
        await call.frame.recorder.run(call)


async def publish(
    sender: Frame,
    topic: Topic[Any],
    message: object,
    forward: Callable[[Frame, Actor[Any, Any], object, Route], Awaitable[None]],
) -> int:
    """Cross into the topic once, and from there to each subscriber under its own cap."""
    if not isinstance(topic, Topic):
        raise ConfigError(f"{topic!r} is not a Topic. Pass the topic, and then the message.")
    frame, name, kind = sender.child(topic.name), sender.sender.name, type(message).__name__
    with in_span(frame, f"publish {topic.name}", SpanKind.PRODUCER):
        channel = sender.sender.channels.get(topic)
        way = Way("publish", name, topic.name, channel.gate if channel else None)
        try:
            if channel is None:
                raise UndeclaredCall(
                    f"{name} → {topic.name}: this topic is not declared. "
                    "Add it to the publisher's `calls`, or to Bus(...) for a session."
                )
            delivery = cross(frame, channel.gate, message, f"{name} → {topic.name}: the message")
        except WeirError as error:
            report(frame, frame.span, way, kind, error)
            frame.dead_letter(name, kind, b"", reason_for(frame, error))
            raise
        report(frame, frame.span, way, kind, delivery)
        value, payload = delivery.value, delivery.payload
        unreached = list(channel.routes)
        reached = 0
        try:
            while unreached:
                # A subscriber that refuses the message gets a dead letter, and the rest go on.
                with suppress(WeirError):
                    route = unreached.pop(0)
                    await forward(frame, route.node.actor, value, route)
                    reached += 1
        finally:
            for route in unreached:
                why = f"The publisher was cancelled before {route.node.name} was reached."
                frame.dead_letter(name, kind, payload, why)
        if not channel.routes:
            frame.dead_letter(name, kind, payload, f"{topic.name} has no subscriber on this bus.")
        return reached
