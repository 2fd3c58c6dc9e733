"""Where untrusted text was read in a trace, and which crossings and effects came after it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from weir.bus._internal import remedy_for_unguarded

from ._span import Span, all_spans
from ._tree import Tree, is_told

_APPROVAL = "step approval"


def influences_of(span: Span) -> list[str]:
    names = span.attributes.get("weir.influences")
    return list(map(str, names)) if isinstance(names, list) else []


class Influence:
    """Follows untrusted text through a trace.

    A span names the sources that influenced it, but not where they were read. So a read is
    recognised as a tool or step that has the source's name.
    """

    def __init__(self, roots: Sequence[Span]) -> None:
        self._tree = Tree(roots)
        # For a span and a source, the first read at or below it whose text reached it.
        self._first_read: dict[tuple[Span, str], Span] = {}
        self._guards: dict[Span, bool] = {}
        for span in sorted(all_spans(roots), key=lambda span: span.start):
            run = span if span.kind == "request" else self._tree.run_above(span)
            if run and (source := _subject(span)) in influences_of(run):
                self._note_read(span, source)

    def carried_by(self, span: Span) -> list[str]:
        """The sources that the sender of a crossing had read when it sent the message.

        A request's own list cannot say that, since it is written when the request ends.
        """
        sender = self._tree.run_above(span)
        if sender is None or span.kind not in ("request", "reply"):
            return []
        if span.kind == "reply":
            return influences_of(sender)
        known = influences_of(sender)
        if span.text("messaging.operation.name") != "publish":
            known = [source for source in known if source in influences_of(span)]
        return [source for source in known if not self._is_read_later(source, span)]

    def unguarded(self, effect: Span) -> list[str]:
        """The sources that influenced an irreversible effect, and that no guard covers.

        A guard on a boundary above the effect covers what came down through it, but not what was
        read below it.
        """
        sources = influences_of(effect)
        if not sources or effect.text("weir.effect") != "irreversible":
            return []
        asked = (child for child in effect.children if child.kind == "request")
        if self._is_guard(effect) or (effect.kind == "tool" and _all_guarded(list(asked))):
            return []
        guard = next(filter(self._is_guard, self._tree.above(effect)), None)
        return [each for each in sources if not guard or self._read_before(effect, guard, each)]

    def actor_of(self, span: Span) -> str:
        run = self._tree.run_above(span)
        return run.receiver if run else span.agent

    def way(self, source: str, effect: Span) -> tuple[Span | None, tuple[str, ...]]:
        """The span that read `source`, and the actors that its text passed on the way to `effect`.

        If no read is found, this gives `None` and the actors from the top of the trace.
        """
        down: list[str] = []
        for above in self._tree.above(effect):
            down += [above.receiver] * (above.kind == "request")
            if above.kind == "request" and (read := self._read_before(effect, above, source)):
                up = []
                for span in (read, *self._tree.above(read)):
                    if span is above:
                        break
                    up += [span.receiver] * (span.kind == "request")
                return read, (*up, *reversed(down))
        return None, tuple(reversed(down))

    def _note_read(self, read: Span, source: str) -> None:
        for span in (read, *self._tree.above(read)):
            if span.kind == "request" and source not in influences_of(span):
                return
            if self._first_read.setdefault((span, source), read) is not read or is_told(span):
                return

    def _read_before(self, effect: Span, within: Span, source: str) -> Span | None:
        read = self._first_read.get((within, source))
        return read if read and read is not effect and read.start <= effect.start else None

    def _is_read_later(self, source: str, request: Span) -> bool:
        reads = [self._first_read.get((above, source)) for above in self._tree.above(request)]
        starts = [read.start for read in reads if read]
        return bool(starts) and min(starts) >= request.start

    def _is_guard(self, span: Span) -> bool:
        if span not in self._guards:
            self._guards[span] = _has_guard(span)
        return self._guards[span]


def unguarded_effects(roots: Sequence[Span]) -> Iterator[tuple[str, str, str]]:
    """The actor, the evidence and the remedy, once for each way to each effect."""
    influence = Influence(roots)
    found: defaultdict[tuple[str, str, tuple[str, ...], bool], dict[str, tuple[Span, Span | None]]]
    found = defaultdict(dict)
    for span in all_spans(roots):
        for source in influence.unguarded(span):
            read, way = influence.way(source, span)
            key = (influence.actor_of(span), _subject(span), way, read is None)
            found[key].setdefault(source, (span, read))
    for (actor, effect, way, _), sources in found.items():
        span, read = next(iter(sources.values()))
        actors = " → ".join(way)
        whence = (
            f"It was read at {read.text('weir.path')}, and its way was {actors}."
            if read
            else f"The call came by {actors}. No tool of that name ran on the way, so the text was "
            "read under another name, or came with state, pins, memory or a file."
        )
        evidence = (
            f"Untrusted text from {', '.join(sources)} influenced {effect}, which is irreversible "
            f"and ran with no guard at {span.text('weir.path')}. {whence}"
        )
        yield actor, evidence, remedy_for_unguarded(effect)


def _subject(span: Span) -> str:
    if span.kind == "request":  # a Strands agent is a source under the name of its actor
        return span.receiver
    return span.text("gen_ai.tool.name") or span.name.removeprefix("step ")


def _has_guard(span: Span) -> bool:
    """Whether the span has a guard, or an approval step directly below it as a boundary's is.

    An approval that was replayed from the journal does not name its guard, and counts too.
    """
    return bool(span.text("weir.guard")) or any(
        child.name == _APPROVAL
        and (child.text("weir.guard") or child.attributes.get("weir.replayed"))
        for child in span.children
    )


def _all_guarded(requests: Sequence[Span]) -> bool:
    return bool(requests) and all(map(_has_guard, requests))
