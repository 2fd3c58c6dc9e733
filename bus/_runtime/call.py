"""One message's way to a handler and the reply's way back, under a deadline."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from inspect import isawaitable
from typing import Any, Literal

from opentelemetry import context as otel
from opentelemetry.trace import INVALID_SPAN, SpanKind, set_span_in_context

from .._app.actor import Actor, Stateful
from .._app.checks import require_amount
from .._app.topology import Gate, Route, Sender
from .._messages.attachments import Attachment
from .._messages.doubt import unsure
from .._messages.failures import is_crash
from .._messages.schema import Delivery
from ..errors import CallCycle, Cancelled, ConfigError, DeadlineExceeded, UndeclaredCall, WeirError
from ..events import Handled
from . import crossing, tracing
from .deadline import Deadline, Stopwatch
from .frame import Frame, current_call
from .mailbox import Mailbox, Ticket
from .provenance import joined
from .reporting import reason_for, report_reply, report_request


class ActorCall:
    """One message to one actor, from its sending to its reply.

    `send` takes the request across the boundary and queues it, without awaiting. `run` does the
    rest. A `detached` call was told or published. Nobody waits for it, so it has a deadline of its
    own, and a failure makes it a dead letter.
    """

    def __init__(
        self,
        caller: Frame,
        actor: Actor[Any, Any],
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        detached: bool = False,
        to_user: bool = False,
        asker: ActorCall | None = None,
        attachments: tuple[Attachment, ...] | None = None,
    ) -> None:
        """`asker` is the call of a handler that has started this turn and waits for it, if any."""
        if not isinstance(actor, Actor):
            raise ConfigError(f"{actor!r} is not an Actor. Pass the actor, and then the message.")
        session, above = caller.session, asker or caller.call
        self.actor, self.detached, self.to_user = actor, detached, to_user
        self.parent = None if detached else caller.call
        self.held: tuple[Ticket, ...] = above.held if above and not detached else ()
        self.depth: int = above.depth + 1 if above else 1
        self.sent_at = now = session.loop.time()
        allowed = self.parent.deadline.left(now) if self.parent else session.bus.limits.timeout
        if timeout is not None:
            require_amount("timeout", timeout)
            allowed = min(allowed, timeout) if self.parent else timeout
        # Each call has its own deadline, so that it still fires inside a shielded scope.
        self.deadline: Deadline = Deadline(session.loop, now, allowed)
        self.frame = frame = caller.child(actor.name, new_lane=detached)
        frame.call, frame.sender = self, Sender(actor.name)
        frame.parent = None if detached else frame.parent
        frame.pins = {**frame.pins, **pins} if pins else frame.pins
        if attachments is not None or not actor.boundary.attachments:
            frame.attachments = attachments or ()
        self._edge = f"{caller.sender.name} → {actor.name}"
        self._is_from_host = caller.sender is session.bus.topology.host
        self.verb: Literal["ask", "tell"] = "tell" if detached else "ask"
        frame.span = tracing.start_span(frame, f"{self.verb} {actor.name}", SpanKind.CONSUMER)
        self.type = ""
        self.ended = self._delivered = False
        self.turn_ticket: Ticket | None = None
        self._tickets: list[Ticket] = []
        self.caller = caller.sender
        self._children: set[ActorCall] = set()
        self.request_gate: Gate | None = None
        self._request: Delivery | None = None
        self._own_work = Stopwatch()
        self._abort: WeirError | None = None
        self._stuck_in = actor.name
        self.influences: frozenset[str] = above.influences if above else frozenset()
        """The untrusted sources that it has read, or has heard of through other actors."""
        self._above, self._brings_files = above, attachments is not None or not caller.call

    @property
    def payload(self) -> bytes:
        return self._request.payload if self._request else b""

    @property
    def stateful(self) -> bool:
        return isinstance(self.actor.handler, Stateful)

    @property
    def queued(self) -> bool:
        """Whether it waits behind other work of its own session."""
        last = self._tickets[-1] if self._tickets else None
        return bool(
            last and not last.granted and (last is self.turn_ticket or not self.actor.shared)
        )

    def send(self, request: object, *, route: Route | None = None, as_turn: bool = False) -> None:
        """Take the request across the boundary, and queue it.

        It joins the actor's mailbox at once, unless it first has to wait for earlier turns or for
        an approval.
        """
        session, self.type = self.frame.session, type(request).__name__
        try:
            self.route = route or self._declared_route()
            self.frame.sender, self.request_gate = self.route.node, self.route.request
            self._check_bounds()
            self._request = self._cross(self.request_gate, request, "request")
            self.type = type(self._request.value).__name__
            from_user = self._is_from_host and self._above is None
            session.provenance.call_sent(self, request, from_user, self._brings_files)
            if as_turn:
                self._post(session.turn_queue)
                self.turn_ticket = self._tickets[0]
            elif not self._may_need_a_person:
                self._post(self._mailbox())
        except WeirError as error:
            self.end(error)
            raise
        session.call_began(self)
        if self.parent:
            self.parent._own_work.stop(self.sent_at)
            self.parent._children.add(self)

    async def wait_for_room(self, held: tuple[Ticket, ...]) -> None:
        """Hold up the sender of a detached call while the mailbox is full."""
        try:
            with self.deadline.scope:
                for ticket in self._tickets:
                    await ticket.release_sender(held)
            if self.deadline.scope.cancel_called:
                raise self._why_cancelled()
        except BaseException as error:
            self.end(error)
            raise
        self.deadline.renew_scope()

    async def run(self) -> Any:
        span = self.frame.span
        self.frame.session.note_branch()
        span_token = None if span is INVALID_SPAN else otel.attach(set_span_in_context(span))
        call_token = current_call.set(self)
        try:
            with self.deadline.scope:
                await self._wait_in_line()
                reply = await self._handle()
            if self.deadline.scope.cancelled_caught:
                raise self._with_effects_listed(self._why_cancelled())
        except BaseException as error:
            self.end(error)
            raise
        else:
            self.end(None)
            return reply
        finally:
            current_call.reset(call_token)
            if span_token:
                otel.detach(span_token)

    async def join_mailbox(self) -> None:
        self._post(self._mailbox())
        await self._take_slot()

    def leave_line(self) -> None:
        """Let the session's next turn begin."""
        if ticket := self.turn_ticket:
            self.turn_ticket = None
            ticket.mailbox.leave(ticket)

    def abort(self, reason: WeirError) -> None:
        """Cancel the call and all below it. Its caller gets a copy of `reason`."""
        self._abort = self._abort or reason
        self.deadline.scope.cancel()

    def check_deadline(self) -> None:
        """Raise if the call is cancelled or out of time.

        It reads the clock, because the deadline's timer fires late when the event loop is busy.
        """
        if self._abort or self.deadline.left(self.frame.session.loop.time()) <= 0:
            raise self._why_cancelled()

    def influence(self, sources: Iterable[str]) -> None:
        if sources:
            self.influences = joined(self.influences, sources)

    def check_reply(self, reply: object) -> Delivery:
        return self._cross(self.route.reply, reply, "reply")

    def _declared_route(self) -> Route:
        if route := self.caller.routes.get(self.actor):
            return route
        place = "Bus(...)" if self._is_from_host else f"the `calls` of {self.caller.name}"
        raise UndeclaredCall(f"{self._edge}: this call is not declared. Add the actor to {place}.")

    def _check_bounds(self) -> None:
        session = self.frame.session
        if session.owner.stopped:
            raise Cancelled(f"{self._edge}: the session is closed.")
        self.check_deadline()
        if self.depth > (limit := session.bus.limits.max_depth):
            last = " → ".join(self.frame.path.split("/")[-4:])
            raise CallCycle(
                f"{self._edge}: calls are nested {self.depth} deep, over max_depth={limit} "
                f"(… {last}). End the recursion or raise the limit."
            )

    @property
    def _may_need_a_person(self) -> bool:
        checked = "trust" in self.route.request.schema.marks and not self._is_from_host
        return checked or bool(self.actor.boundary.approval)

    def _mailbox(self) -> Mailbox | None:
        actor, frame = self.actor, self.frame
        queues = (self.detached or actor.workers or self.stateful) and frame.recorder.queues(self)
        return frame.session.instances_of(actor.shared).mailbox(actor) if queues else None

    def _post(self, mailbox: Mailbox | None) -> None:
        if mailbox:
            self._tickets.append(mailbox.post(self.frame.session, detached=self.detached))

    def _cross(self, gate: Gate, message: object, kind: str) -> Delivery:
        # The reply of `bus.ask` must not spill, because its session's artifacts are about to go.
        lasts = self.frame.session.lasting or kind == "request" or bool(self.parent)
        return crossing.cross(
            self.frame, gate, message, f"{self._edge}: the {kind}", may_spill=lasts
        )

    async def _wait_in_line(self) -> None:
        session = self.frame.session
        approval, is_turn = self.actor.boundary.approval, self.turn_ticket is not None
        held_back = self._may_need_a_person
        if self._tickets:
            await self._take_slot()
        if session.deps and not session.deps.is_open:
            await session.deps.open()
        if is_turn:
            await self.frame.recorder.begin()
        if held_back:
            assert self._request
            schema, request = self.route.request.schema, self._request.value
            trusted = {} if self._is_from_host else schema._trusted_in(request)
            await session.owner.approve(self.frame, approval, self._with_latest_pins, trusted)
        if held_back or is_turn:
            await self.join_mailbox()
        await session.checkpoint()

    async def _take_slot(self) -> None:
        if self._tickets and (ticket := self._tickets[-1]) not in self.held:
            metrics = None if ticket.granted else self.frame.session.bus.observer.metrics
            if metrics:
                metrics.depth.add(1, {"weir.actor": self.actor.name})
            try:
                await (ticket.slot() if self.detached else ticket.release_sender(self.held))
            finally:
                if metrics:
                    metrics.depth.add(-1, {"weir.actor": self.actor.name})
            self.held = (*self.held, ticket)

    async def _with_latest_pins(self) -> object:
        assert self._request
        if self.route.request.schema.pins:
            again = self._cross(self.route.request, self._request.value, "request")
            self._request = self._request._replace(value=again.value, payload=again.payload)
        return self._request.value

    async def _handle(self) -> Any:
        assert self._request
        # A request that has queued gets the latest pins, but an approved one must not change.
        if self._tickets and not self._may_need_a_person:
            await self._with_latest_pins()
        self._delivered = True
        self._own_work.start(self.frame.session.loop.time())
        report_request(self, self._request)
        self.frame.session.provenance.call_delivered(self)
        try:
            frame = self.frame
            handler = frame.recorder.handler_for(self)
            if not isawaitable(
                work := handler(self._request.value, frame.session.owner.context(frame))
            ):
                raise ConfigError(f"The handler of {self.actor.name} is sync. Make it `async def`.")
            reply = await work
        except BaseException as raised:
            if not is_crash(raised):
                raise
            error = self._contain(raised)
        else:
            return None if self.detached else await self._reply(reply)
        # Raised outside the `except`, so that the original exception is not chained to it.
        raise error

    def _contain(self, raised: BaseException) -> WeirError:
        """Turn what a handler raised into the error that its caller gets."""
        if self.detached:
            return crossing.as_weir_error(self.frame, raised)
        delivery = crossing.cross_failure(self.frame, self.route.reply, raised)
        error: WeirError = delivery.value
        report_reply(self, error, delivery)
        return error

    def _with_effects_listed(self, error: WeirError) -> WeirError:
        """Add the irreversible steps so far to one of the bus's own errors, if there are any."""
        return (
            crossing.fitted(self.frame, self.route.reply, error)
            if self.frame.irreversible
            else error
        )

    async def _reply(self, reply: object) -> Any:
        try:
            delivery = self.check_reply(reply)
            if "trust" in (schema := self.route.reply.schema).marks:
                await self.frame.session.owner.vet_reply(self.frame, schema, delivery.value)
        except WeirError as error:
            report_reply(self, reply, error)
            raise unsure(self._with_effects_listed(error)).with_traceback(None) from None
        report_reply(self, delivery.value, delivery)
        return delivery.value

    def _why_cancelled(self) -> WeirError:
        if self._abort:
            return type(self._abort)(f"{self._edge}: {self._abort}")
        where = f"{self._stuck_in} was still working" if self._delivered else "it had not started"
        return DeadlineExceeded(
            f"{self._edge}: no reply in {max(self.deadline.allowed, 0):.3g} s; {where}. "
            "Raise the timeout or do less."
        )

    def _pass_on_influences(self, *, failed: bool) -> None:
        """Pass this call's influences to its caller, and to its actor's state.

        `drops_influence` does not apply to a failure, because an error holds free text.
        """
        self.frame.span.set_attribute("weir.influences", sorted(self.influences))
        if self.stateful and self._delivered:
            self.frame.session.provenance.keep_in_state(self)
        dropped = self.actor.boundary.drops_influence and not failed
        if self._above and not (self.detached or dropped):
            self._above.influence(self.influences)

    def end(self, error: BaseException | None) -> None:
        self.ended = True
        session = self.frame.session
        # These are asks in tasks that the handler left running.
        for child in self._children:
            child.abort(Cancelled("its caller has ended. Use ctx.tell for work that outlives it."))
        for ticket in reversed(self._tickets):
            if ticket.mailbox is not session.turn_queue:
                ticket.mailbox.leave(ticket)
        if self._delivered and session.readers.streams:
            self._own_work.stop(session.loop.time())
            self.frame.emit(Handled(self._own_work.seconds))
        if error:
            if not self._delivered:
                report_request(self, error)
            if self.detached:
                why = reason_for(self.frame, error)
                self.frame.dead_letter(self.caller.name, self.type, self.payload, why)
            if self.parent and not isinstance(error, Exception):
                self.parent._stuck_in = self._stuck_in
            tracing.mark_failed(self.frame, self.frame.span, error)
        if self.influences:
            self._pass_on_influences(failed=bool(error))
        self.frame.span.end()
        self._above = None
        # This closes the handler's context, and breaks a reference cycle.
        self.frame.call = None
        if self.parent:
            self.parent._children.discard(self)
            if not self.parent._children:
                self.parent._own_work.start(session.loop.time())
        session.call_ended(self)
