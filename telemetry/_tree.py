"""The way up from a span, which itself knows only its children."""

from collections.abc import Iterator, Sequence

from ._span import Span, all_spans


class Tree:
    """A run is the span of a request, with all that its receiver did for it."""

    def __init__(self, roots: Sequence[Span]) -> None:
        self._parents = {child: span for span in all_spans(roots) for child in span.children}
        # A turn that goes on after a wait is traced below its first part, which did not call it.
        for span in [span for span in self._parents if span.kind == "request"]:
            if (run := self.run_above(span)) and place_of(run) == place_of(span):
                del self._parents[span]

    def above(self, span: Span) -> Iterator[Span]:
        """The nearest first."""
        while parent := self._parents.get(span):
            yield (span := parent)

    def run_above(self, span: Span) -> Span | None:
        return next((above for above in self.above(span) if above.kind == "request"), None)


def place_of(span: Span) -> tuple[str, str]:
    """The same each time that a journal runs it."""
    return span.text("weir.session"), span.text("weir.path")


def is_told(span: Span) -> bool:
    """Whether it is a request that has no reply."""
    return span.text("messaging.operation.name") in ("tell", "publish")
