"""A span as it is read back, with Weir's attributes under plain names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["request", "reply", "model", "tool", "other"]

CACHE_READ = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE = "gen_ai.usage.cache_creation.input_tokens"


@dataclass(eq=False, slots=True)
class Span:
    """One span of a trace, as `read_traces` returns it."""

    trace_id: str
    """The id of its trace."""
    name: str
    """Its name, such as `ask planner` or `execute_tool search`."""
    start: int
    """When it began, in nanoseconds since 1970."""
    end: int
    """When it ended, in nanoseconds since 1970."""
    attributes: Mapping[str, Any]
    """Its attributes by name, such as `weir.path`."""
    error: str | None
    """The text of its error, or `None` if it did not fail."""
    children: list["Span"] = field(default_factory=list, repr=False)
    """The spans directly below it, oldest first."""

    @property
    def kind(self) -> Kind:
        """`request` or `reply` for a crossing, `model` or `tool` for a call, and else `other`."""
        if "weir.sender" in self.attributes:
            return "reply" if self.text("messaging.operation.name") == "reply" else "request"
        operation = self.text("gen_ai.operation.name") if "weir.path" in self.attributes else ""
        return (
            "model" if operation == "chat" else "tool" if operation == "execute_tool" else "other"
        )

    @property
    def sender(self) -> str:
        """The actor that sent a crossing's message. It is empty for any other span."""
        return self.text("weir.sender")

    @property
    def receiver(self) -> str:
        """The actor or topic that a crossing's message went to. It is empty for any other span."""
        return self.text("messaging.destination.name")

    @property
    def agent(self) -> str:
        """The name of the agent whose request or call this is. It is empty for any other span."""
        return self.text("gen_ai.agent.name")

    @property
    def verdict(self) -> str:
        """`passed`, `clipped`, `spilled` or `refused`, for a crossing or a tool's result."""
        return self.text("weir.verdict")

    @property
    def seconds(self) -> float:
        """How long it lasted."""
        return max(self.end - self.start, 0) / 1e9

    def text(self, key: str) -> str:
        """The attribute `key` if it is a string, and otherwise an empty string."""
        value = self.attributes.get(key)
        return value if isinstance(value, str) else ""

    def count(self, key: str) -> int:
        """The attribute `key` if it is an integer, and otherwise 0."""
        value = self.attributes.get(key)
        return value if isinstance(value, int) else 0

    def amount(self, key: str) -> float | None:
        """The attribute `key` if it is a number, and otherwise `None`."""
        value = self.attributes.get(key)
        return value if isinstance(value, int | float) else None

    def walk(self) -> Iterator[tuple[int, "Span"]]:
        """Yield this span and all below it, depth first, as pairs of a depth and a span."""
        pending = [(0, self)]
        while pending:
            depth, span = pending.pop()
            yield depth, span
            pending += ((depth + 1, child) for child in reversed(span.children))


def path_of(span: Span) -> str:
    return span.text("weir.path")


def all_spans(roots: Iterable[Span]) -> Iterator[Span]:
    return (span for root in roots for _, span in root.walk())
