"""What happened in a run, gathered from its events."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import msgspec

from weir.actors import succeeded
from weir.actors.events import ModelCall
from weir.bus import Question, Session, Turn, WeirError
from weir.bus.errors import Waiting
from weir.bus.events import Crossing, DeadLetter, Event, Missed
from weir.bus.lowlevel import encode


@dataclass
class Usage:
    model_calls: int = 0
    context_chars: int = 0
    peak_context_chars: int = 0
    instruction_chars: int = 0
    tool_schema_chars: int = 0
    tokens: int = 0
    cached_tokens: int = 0
    dollars: float | None = 0.0
    """`None` once any tokens have been used at an unknown price."""

    def add(self, call: ModelCall) -> None:
        self.model_calls += 1
        self.context_chars += call.context_chars
        self.peak_context_chars = max(self.peak_context_chars, call.context_chars)
        self.instruction_chars += call.instruction_chars
        self.tool_schema_chars += call.tool_schema_chars
        self.tokens += call.input_tokens + call.output_tokens
        self.cached_tokens += call.cached_tokens
        if call.input_tokens + call.output_tokens and self.dollars is not None:
            self.dollars = None if call.dollars is None else self.dollars + call.dollars


@dataclass
class Record:
    session: str
    model: str | None
    simulated: bool
    journaled: bool = False
    """Whether a journal has the session."""
    reply: object = None
    error: WeirError | None = None
    orders: list[list[str]] | None = None
    order_lines: list[str] = field(default_factory=list)
    questions: Sequence[Question] = ()
    in_doubt: bool = False
    spent: Mapping[str, float] = field(default_factory=dict)
    _crossings: dict[tuple[str, str, str], Crossing] = field(default_factory=dict)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    total: Usage = field(default_factory=Usage)
    actors: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    events_missed: int = 0
    trace_id: str | None = None
    jaeger_link: str | None = None
    lost_spans: int = 0

    def add(self, event: Event) -> None:
        match event:
            case Crossing():  # a turn that was parked makes its crossings again
                self._crossings[event.path, event.kind, event.verdict] = event
            case ModelCall():
                self.total.add(event)
                self.actors[event.actor].add(event)
            case DeadLetter():
                self.dead_letters.append(event)
            case Missed(count):
                self.events_missed += count

    def note_turn(self, turn: Turn[Any], session: Session) -> None:
        self.reply, self.error = session.redact(turn.reply), turn.error
        self.in_doubt, self.trace_id = turn.status == "in_doubt", turn.trace_id
        self.questions, self.spent = session.questions, session.spent

    @property
    def crossings(self) -> list[Crossing]:
        return list(self._crossings.values())

    @property
    def status(self) -> Literal["done", "failed", "waiting", "in_doubt"]:
        if self.in_doubt:
            return "in_doubt"
        if isinstance(self.error, Waiting):
            return "waiting"
        return "done" if not self.error and succeeded(self.reply) else "failed"

    @property
    def done(self) -> bool:
        return self.status == "done"

    def as_json(self) -> dict[str, Any]:
        error = self.error and {"type": type(self.error).__name__, "message": str(self.error)}
        return {
            "session": self.session,
            "status": self.status,
            "reply": msgspec.json.decode(encode(self.reply)),
            "error": error,
            "questions": self.questions,
            "spent": self.spent,
            "model": self.model,
            "simulated": self.simulated,
            **({} if self.orders is None else {"orders": self.orders}),
            **asdict(self.total),
            "actors": {name: asdict(usage) for name, usage in self.actors.items()},
            "crossings": [
                {
                    "from": c.sender,
                    "to": c.receiver,
                    "type": c.type,
                    "bytes": c.bytes,
                    "cap": c.cap,
                    "verdict": c.verdict,
                    "path": c.path,
                    **({"reason": c.reason} if c.reason else {}),
                }
                for c in self.crossings
            ],
            "dead_letters": [{"path": d.path, "reason": d.reason} for d in self.dead_letters],
            "events_missed": self.events_missed,
            "trace_id": self.trace_id,
            "jaeger_link": self.jaeger_link,
            "lost_spans": self.lost_spans,
        }
