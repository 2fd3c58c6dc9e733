"""For tests: whether a fact reached an actor, and if not, the crossing at which it was lost."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from weir.bus.errors import ConfigError

from ._fact import Fact, finder_of, name_of
from ._span import Span, all_spans, path_of
from ._tree import Tree, is_told, place_of

_PROMPT = "gen_ai.input.messages"
_SEEN_AT_START = ("weir.payload", "gen_ai.system_instructions", _PROMPT)
_SEEN_AT_END = ("gen_ai.tool.call.result", "gen_ai.output.messages")
_UNRECORDED = (
    " This trace has no prompts, so it does not show instructions, tools' results or pins. "
    'Record with record="prompts", or give the pins with pins=.'
)


def assert_reached(
    roots: Sequence[Span],
    fact: Fact,
    actor: str,
    *,
    pins: Mapping[str, object] | None = None,
    every_run: bool = False,
) -> None:
    """Assert that a fact reached an actor, and otherwise name the crossing that lost it.

    Args:
        roots: The spans that `read_traces` returned, recorded with payloads or prompts.
        fact: Words to find, ignoring case, or a compiled pattern, or a function that is given a
            message's text.
        actor: An actor's name, or the end of one run's path, such as `executor#2`.
        pins: The pins in force, which a trace shows only if it has prompts. A fact that is in them
            counts as having arrived. With `None`, only the trace counts.
        every_run: Whether every run of the actor must have had the fact. Otherwise one is enough.

    Raises:
        AssertionError: The fact did not reach the actor.
        ConfigError: The trace cannot tell, because the actor never ran, the fact is nowhere in it,
            or it has only digests.
    """
    __tracebackhide__ = True
    finds = finder_of(fact)
    if not (isinstance(roots, Sequence) and all(isinstance(root, Span) for root in roots)):
        raise ConfigError("assert_reached takes spans. Read them with read_traces(path).")
    spans = list(all_spans(roots))
    runs = _runs_of(actor, spans)
    if pins and finds(json.dumps(dict(pins), default=str)):
        return
    knowledge = _Knowledge(roots, finds)
    hint = "" if any(span.text(_PROMPT) for span in spans) else _UNRECORDED
    if not knowledge.since:
        cut = next((span for span in spans if span.verdict in ("clipped", "spilled")), None)
        where = f" It may be in what was {cut.verdict} at {path_of(cut)}." if cut else ""
        raise ConfigError(
            f"{name_of(fact)} is nowhere in the trace, so no crossing can be named. Check its "
            f"wording, or give a pattern.{where}{hint}"
        )
    without = [run for run in runs if run not in knowledge.since]
    if without and (every_run or len(without) == len(runs)):
        # A run that had ended before anyone knew the fact says least about where it was lost.
        began = min(knowledge.since.values())
        run = next((run for run in without if run.end >= began), without[0])
        raise AssertionError(
            f"{name_of(fact)} did not reach {run.receiver} at {path_of(run)}. "
            f"{knowledge.explain(run)}{hint}"
        )


def _runs_of(actor: str, spans: Sequence[Span]) -> list[Span]:
    requests = [span for span in spans if span.kind == "request" and span.verdict != "refused"]
    runs = [span for span in requests if span.receiver == actor]
    runs = runs or [span for span in requests if span.receiver.endswith(f".{actor}")]
    runs = runs or [s for s in requests if f"/{path_of(s)}".endswith((f"/{actor}", f".{actor}"))]
    if not runs:
        names = ", ".join(dict.fromkeys(span.receiver for span in requests)) or "none"
        raise ConfigError(f"{actor!r} never ran in this trace. Name an actor that did: {names}.")
    if not all("weir.payload" in run.attributes for run in runs):
        raise ConfigError(
            "This trace has only digests of its messages, in which no fact can be found. "
            'Record it with record="payloads" or record="prompts".'
        )
    latest = {place_of(run): run for run in sorted(runs, key=lambda run: run.start)}
    return list(latest.values())


class _Loss(NamedTuple):
    at: int
    words: str


class _Knowledge:
    """`since` has each run that received, read or wrote the fact, and when it first did."""

    def __init__(self, roots: Sequence[Span], finds: Callable[[str], bool]) -> None:
        self._tree, self._finds = Tree(roots), finds
        self.since: dict[Span, int] = {}
        self._asked: defaultdict[Span | None, list[Span]] = defaultdict(list)
        self._replies: dict[Span | None, Span] = {}
        self._agents: set[Span | None] = set()
        for span in all_spans(roots):
            run = self._tree.run_above(span)
            knowers = [run]
            if span.kind == "request":
                self._asked[run].append(span)
                knowers.append(span)
            elif span.kind == "reply":
                self._replies[run] = span
                knowers.append(run and self._tree.run_above(run))
            elif span.kind == "model":
                self._agents.add(run)
            for keys, at in ((_SEEN_AT_START, span.start), (_SEEN_AT_END, span.end)):
                if any(finds(span.text(key)) for key in keys):
                    for knower in filter(None, knowers):
                        self.since[knower] = min(self.since.get(knower, at), at)

    def explain(self, target: Span) -> str:
        """Go up from the target, to the first actor that had the fact when it sent its request."""
        losses = list(self._lost_below(target, target.end))
        request = target
        while sender := self._tree.run_above(request):
            if self._knew(sender, request.start):
                losses.append(self._lost_by(sender, request))
                break
            losses += self._lost_below(sender, request.start)
            request = sender
        if losses:
            return f"It was first lost in {min(losses).words}"
        return self._lost_elsewhere(target, request)

    def _knew(self, run: Span, at: int) -> bool:
        return run in self.since and self.since[run] <= at

    def _answered(self, run: Span, by: int) -> list[Span]:
        return [asked for asked in self._asked[run] if asked.end <= by and not is_told(asked)]

    def _lost_below(self, run: Span, by: int) -> Iterator[_Loss]:
        """The replies that should have carried the fact up to `run` by the time `by`."""
        pending = self._answered(run, by)
        while pending:
            if (asked := pending.pop()) in self.since:
                yield self._lost_in_reply(asked)
            else:
                pending += self._answered(asked, by)

    def _lost_by(self, sender: Span, request: Span) -> _Loss:
        """The crossing to blame when `sender` had the fact, and its `request` did not.

        Code, such as a swarm's, makes a request out of a reply, so the blame can lie with that
        reply.
        """
        own = _Loss(request.start, _described(request))
        knowers = [run for run in self._answered(sender, request.start) if run in self.since]
        if sender in self._agents or request.verdict != "passed" or not knowers:
            return own
        last = max(knowers, key=lambda run: run.end)
        if (reply := self._replies.get(last)) and self._finds(reply.text("weir.payload")):
            return own
        earlier = self._lost_in_reply(last)
        return _Loss(earlier.at, f"{earlier.words} It is then missing from {_named(request)}.")

    def _lost_in_reply(self, run: Span) -> _Loss:
        if reply := self._replies.get(run):
            return _Loss(reply.start, _described(reply))
        ends = f"{run.receiver} → {run.sender}"
        return _Loss(run.end, f"the reply {ends} at {path_of(run)}, which was never sent.")

    def _lost_elsewhere(self, target: Span, top: Span) -> str:
        """Explain a fact that was known only in an earlier turn, on another branch, or too late."""
        for request in (target, *self._tree.above(target)):
            for run, at in self.since.items() if request.kind == "request" else ():
                same = run.text("weir.session") == request.text("weir.session")
                if same and run.receiver == request.sender and at <= request.start:
                    return (
                        f"{run.receiver} had it in an earlier run, at {path_of(run)}. "
                        f"It was first lost in {_described(request)}"
                    )
        first = min(self.since, key=lambda run: (self.since[run], -run.start))
        when = "only later" if self.since[first] > target.start else "off that way"
        return (
            f"No actor on the way from {_named(top)} had it in time. "
            f"It appears {when}, with {first.receiver} at {path_of(first)}."
        )


def _described(crossing: Span) -> str:
    size, cap = crossing.count("weir.bytes_before"), crossing.count("weir.cap")
    over = f"at {size:,} bytes against a cap of {cap:,}"
    how = {
        "clipped": f"which was clipped, {over}. Raise the cap, or give the fact a field or a pin.",
        "spilled": f"which was spilled to an artifact, {over}. Have the receiver read the "
        "artifact, or give the fact a field or a pin.",
        "refused": f"which was refused: {crossing.text('weir.reason')}",
    }
    left_out = (
        f"where {crossing.sender} had it and did not pass it on. Give it a required field or a pin."
    )
    return f"{_named(crossing)}, {how.get(crossing.verdict, left_out)}"


def _named(crossing: Span) -> str:
    return f"the {crossing.kind} {crossing.sender} → {crossing.receiver} at {path_of(crossing)}"
