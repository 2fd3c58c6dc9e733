"""Finding the spans above a span, which itself knows only its children."""

from collections.abc import Iterator, Sequence

from ._span import Span, all_spans


class Tree:
    """The parents of a trace's spans. A "run" is a request's span, with all the work below it."""

    def __init__(self, roots: Sequence[Span]) -> None:
        self._parents = {child: span for span in all_spans(roots) for child in span.children}
        # A turn that goes on after a wait is traced below its first part, which did not call it.
        for span in [span for span in self._parents if span.kind == "request"]:
            if (run := self.run_above(span)) and place_of(run) == place_of(span):
                del self._parents[span]

    def above(self, span: Span) -> Iterator[Span]:
        """The span's ancestors, the nearest first."""
        while parent := self._parents.get(span):
            yield (span := parent)

    def run_above(self, span: Span) -> Span | None:
        return next((above for above in self.above(span) if above.kind == "request"), None)


def place_of(span: Span) -> tuple[str, str]:
    """The span's session and path, which are the same each time that a journal runs it."""
    return span.text("weir.session"), span.text("weir.path")


def is_told(span: Span) -> bool:
    """Whether it is a request that has no reply."""
    return span.text("messaging.operation.name") in ("tell", "publish")
