"""Where a session's information comes from: what has influenced each call, and the evidence."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import msgspec

from .._messages.text import clip
from .._messages.trusted import values_in
from ..errors import ConfigError
from .evidence import REQUEST, Evidence, as_fields, as_prose, as_read, as_sent
from .frame import Frame, current_step, running_call

if TYPE_CHECKING:
    from .call import ActorCall
    from .state import SessionState

MAX_INFLUENCES = 32
OTHERS = "other sources"
ATTACHMENTS = "attachments"
PINS = "pins"
CALLS = "calls"

_SOURCE_BYTES = 200


def joined(known: frozenset[str], new: Iterable[str]) -> frozenset[str]:
    """Add sources to a set of influences. Past `MAX_INFLUENCES`, `OTHERS` stands for the rest."""
    extra = sorted(set(new) - known)
    room = max(MAX_INFLUENCES - len(known), 0)
    return known.union(extra[:room], [OTHERS] * (len(extra) > room)) if extra else known


class Provenance:
    """Tracks influence in every app, and keeps evidence in an app that has something `Trusted`.

    `carried` has the influences of whatever outlasts a call. That is an actor's state, an artifact,
    the pins, and the calls that other turns are told of because they wait or have a `once` key.
    """

    __slots__ = ("_session", "carried", "evidence")

    def __init__(self, session: SessionState) -> None:
        self._session = session
        self.carried: dict[str, frozenset[str]] = {}
        wanted = session.bus.topology.checks_trust
        self.evidence = Evidence(lambda: session.owner.recorder.note_change()) if wanted else None

    def carry(self, what: str, influences: Iterable[str]) -> None:
        known = self.carried.get(what, frozenset())
        if (now := joined(known, influences)) != known:
            self.carried[what] = now
            self._session.owner.recorder.note_change()

    def call_sent(
        self, call: ActorCall, request: object, from_user: bool, brings_files: bool
    ) -> None:
        frame = call.frame
        if frame.attachments and brings_files and call.actor.boundary.attachments != "trusted":
            for file in frame.attachments:
                self.carry(f"artifact {file.id}", [ATTACHMENTS])
        if self.evidence and from_user:
            self.note_said(request, REQUEST, "", prose=True)
        elif self.evidence:
            self.relay()

    def call_delivered(self, call: ActorCall) -> None:
        """Give a call the influences of its actor's state and of the pins, which agents see."""
        carried = self._session.bus.carried if call.actor.shared else self.carried
        if carried:
            call.influence(carried.get(f"actor {call.actor.name}", ()))
        if self.carried:
            call.influence(self.carried.get(PINS, ()))

    def keep_in_state(self, call: ActorCall) -> None:
        what, shared = f"actor {call.actor.name}", self._session.bus.carried
        if call.actor.shared:
            shared[what] = joined(shared.get(what, frozenset()), call.influences)
        else:
            self.carry(what, call.influences)

    def note_shown_to_others(self, frame: Frame) -> None:
        if frame.call and frame.call.influences:
            self.carry(CALLS, frame.call.influences)

    def note_told_of_others(self, frame: Frame) -> None:
        if frame.call:
            frame.call.influence(self.carried.get(CALLS, ()))

    def artifact_stored(self, id: str) -> None:
        if (call := self._caller()) and call.influences:
            self.carry(f"artifact {id}", call.influences)

    def artifact_gone(self, id: str) -> None:
        self.carried.pop(f"artifact {id}", None)

    def artifact_read(self, id: str) -> None:
        if self.carried or self.evidence:
            self.relay(self.carried.get(f"artifact {id}", ()))

    def relay(self, influences: Iterable[str] = ()) -> None:
        """Note that the running code has taken in something that a model may have written."""
        if call := self._caller():
            call.influence(influences)
            if self.evidence and (step := current_step.get()):
                for frame in step.lineage():
                    frame.relays = bool(frame.within)

    def influences(self) -> frozenset[str]:
        call = self._caller()
        return call.influences if call else frozenset()

    def note_said(self, words: object, source: str, path: str, *, prose: bool = False) -> None:
        if self.evidence:
            text = (as_prose if prose else as_fields)(self._hidden(words))
            self.evidence.add("said", text, source, path)

    def note_sent(self, input: object) -> None:
        if self.evidence:
            text = as_sent(self._hidden(_arguments(input)))
            self.evidence.add("sent", text, given=sorted(self.influences()))

    def note_read(self, frame: Frame, source: str, trusted: object, untrusted: object) -> None:
        if untrusted is not None:
            if frame.call:
                frame.call.influence([source])
            for above in frame.lineage() if self.evidence else ():
                above.relays |= above is not frame and bool(above.within)
        if not self.evidence:
            return
        shown = "" if frame.input is None else self._session.secrets.as_json(frame.input).decode()
        source = clip(f"{source} {shown}".strip(), _SOURCE_BYTES)
        if untrusted is not None or frame.relays:
            self.note_unvouched(trusted if untrusted is None else untrusted, source, frame.path)
        if trusted is None:
            return
        text = as_read(self._hidden(trusted))
        if call := frame.call:
            call.influence(self.evidence.influences_on(text, call.influences))
        if not frame.relays:
            # Any tool can read the pins, and so give back one that a model has written.
            if defaults := frame.recorder.session_pins(frame).defaults:
                self.evidence.add("sent", as_sent(self._hidden(_arguments(defaults))))
            arguments = self._hidden(_arguments(frame.input))
            self.evidence.add("result", text, source, frame.path, arguments)

    def note_unvouched(self, data: object, source: str, path: str = "") -> None:
        if self.evidence:
            self.evidence.add("untrusted", as_read(self._hidden(data)), source, path)

    def require_evidence(self, subject: str) -> Evidence:
        if self.evidence is None:
            raise ConfigError(
                f"{subject} has a Trusted value, but nothing that the bus was built with has, so "
                "no sources have been kept. Give the tool to its agent in tools=[...], or declare "
                f"the step on its actor, with steps=[StepInfo({subject!r}, trusted=True)]."
            )
        return self.evidence

    def _caller(self) -> ActorCall | None:
        call = running_call()
        return call if call and call.frame.session is self._session else None

    def _hidden(self, data: object) -> object:
        secrets = self._session.secrets
        if isinstance(data, msgspec.Raw):
            data = msgspec.json.decode(data)
        # Redacting a message would give all its secrets one mask. As a list, each gets its own
        # placeholder.
        if secrets.values and not isinstance(data, str):
            data = list(values_in(data))
        return secrets.redact(data) if secrets.values else data


def _arguments(input: object) -> object:
    """The parts of a step's input that its caller wrote.

    Those are the values, and any key that does not look like a parameter's name, since an open
    schema lets a caller write keys too.
    """
    if not isinstance(input, Mapping):
        return input
    written = (key for key in input if not str(key).replace("_", "").isalpha())
    return [*input.values(), *written]
