"""What happened in a run, gathered from its events."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from weir.actors import ModelCall, succeeded
from weir.bus import Crossing, DeadLetter, Event, Missed, WeirError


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
        self.tool_schema_chars += call.tool_chars
        self.tokens += call.input_tokens + call.output_tokens
        self.cached_tokens += call.cached_tokens
        if call.input_tokens + call.output_tokens and self.dollars is not None:
            self.dollars = None if call.dollars is None else self.dollars + call.dollars


@dataclass
class Record:
    session: str
    model: str | None
    simulated: bool
    reply: object = None
    error: WeirError | None = None
    orders: list[list[str]] | None = None
    order_lines: list[str] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    total: Usage = field(default_factory=Usage)
    actors: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    events_missed: int = 0
    trace_id: str | None = None
    jaeger_link: str | None = None
    lost_spans: int = 0

    def add(self, event: Event) -> None:
        match event:
            case Crossing():
                self.crossings.append(event)
            case ModelCall():
                self.total.add(event)
                self.actors[event.actor].add(event)
            case DeadLetter():
                self.dead_letters.append(event)
            case Missed(count):
                self.events_missed += count

    @property
    def done(self) -> bool:
        return not self.error and succeeded(self.reply)

    def as_json(self) -> dict[str, Any]:
        error = self.error and {"type": type(self.error).__name__, "message": str(self.error)}
        return {
            "session": self.session,
            "status": "done" if self.done else "failed",
            "reply": msgspec.to_builtins(self.reply),
            "error": error,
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
