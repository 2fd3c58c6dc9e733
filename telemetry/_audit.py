"""Rules that say whether a design earns its cost. Each gives its evidence and a remedy."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TypeVar

from ._cache import broken_caches
from ._cost import cost_by_role
from ._influence import unguarded_effects
from ._span import Span, all_spans, path_of

Key = TypeVar("Key", bound=Hashable)

MAX_TOOLS = 15
_SIMILAR = 0.8
_COMPARED = 5  # how many of each agent's requests in a trace are compared
_LARGE_CONTEXT = 20_000
_OFTEN, _OFTEN_SHARE = 3, 0.2
_REPEATS = 3
_DOMINANT, _NOTABLE_DOLLARS, _NOTABLE_TOKENS = 0.8, 0.25, 150_000

_LIMIT_ERRORS = {"BudgetExceeded", "DeadlineExceeded", "Overloaded", "CallCycle"}
_LIMIT_STOPS = {
    "turn_limit",
    "token_limit",
    "max_tokens",
    "context_overflow",
    "bad_reply",
    "step_budget",
    "revision_limit",
    "failed_verification",
    "ping_pong",
    "max_visits",
}


@dataclass(frozen=True)
class Finding:
    """A problem that `audit` has found."""

    rule: str
    """The name of the rule, such as `"limit stop"`."""
    actor: str
    """The name of the actor that tripped it."""
    evidence: str
    """What the trace shows, in sentences."""
    remedy: str
    """What to change."""


def audit(roots: Sequence[Span]) -> list[Finding]:
    """Check traces for waste and for unguarded effects, as `weir audit` does.

    The rules are `unguarded effect`, `twin agents`, `too many tools`, `stale context`,
    `broken cache`, `caps often hit`, `repeated action`, `limit stop` and `dominant role`. The list
    is empty if none trips.

    Args:
        roots: The spans that `read_traces` returned.
    """
    spans = list(all_spans(roots))
    rules = (
        _twin_agents,
        _many_tools,
        _stale_context,
        _broken_caches,
        _tight_caps,
        _repeats,
        _limit_stops,
    )
    return [
        *(Finding("unguarded effect", *found) for found in unguarded_effects(roots)),
        *(finding for rule in rules for finding in rule(spans)),
        *_dominant_role(roots),
    ]


def _twin_agents(spans: list[Span]) -> Iterator[Finding]:
    """Two agents that have the same tools and are asked much the same, one after the other."""
    alike: dict[tuple[str, str], str] = {}
    armed = (span for span in spans if span.kind == "request" and _tools(span))
    for (_, tools), runs in _grouped(armed, lambda span: (span.trace_id, _tools(span))):
        agents = sorted(_grouped(runs, lambda span: span.agent), key=lambda group: group[0])
        for (one, its), (other, theirs) in combinations(agents, 2):
            for a, b in product(its[:_COMPARED], theirs[:_COMPARED]):
                if not _side_by_side(a, b) and (likeness := _likeness(a, b)) >= _SIMILAR:
                    alike.setdefault(
                        (one, other),
                        f"{one} and {other} have the same tools ({', '.join(sorted(tools))}), and "
                        f"their requests at {path_of(a)} and {path_of(b)} "
                        f"are {likeness:.0%} alike.",
                    )
    for (one, _), evidence in alike.items():
        remedy = "Merge them into one agent. If you want two opinions, ask both at once."
        yield Finding("twin agents", one, evidence, remedy)


def _many_tools(spans: list[Span]) -> Iterator[Finding]:
    used = {(s.agent, s.text("gen_ai.tool.name")) for s in spans if s.kind == "tool"}
    crowded = {span.agent: _tools(span) for span in spans if len(_tools(span)) > MAX_TOOLS}
    for agent, tools in crowded.items():
        yield Finding(
            "too many tools",
            agent,
            f"{agent} has {len(tools)} tools, over {MAX_TOOLS}, and used "
            f"{sum((agent, tool) in used for tool in tools)} of them.",
            "Remove those that it does not need, or split them among a router's specialists.",
        )


def _stale_context(spans: list[Span]) -> Iterator[Finding]:
    for agent, calls in _grouped((s for s in spans if s.kind == "model"), lambda s: s.agent):
        sizes = [call.count("weir.context_chars") for call in calls]
        stale = sum(call.count("weir.stale_chars") for call in calls)
        if max(sizes) >= _LARGE_CONTEXT and stale > sum(sizes) / 2 > 0:
            yield Finding(
                "stale context",
                agent,
                f"{stale / sum(sizes):.0%} of the {sum(sizes):,} characters that {agent} sent "
                f"were tool results over three turns old. Its largest call was {max(sizes):,}.",
                "Declare its tools with supersedes=, lower max_context_chars, or use a planner.",
            )


def _broken_caches(spans: list[Span]) -> Iterator[Finding]:
    made = (s for s in spans if s.kind == "model" and not s.attributes.get("weir.replayed"))
    for agent, calls in _grouped(sorted(made, key=lambda s: s.start), lambda s: s.agent):
        for evidence, remedy in broken_caches(calls):
            yield Finding("broken cache", agent, evidence, remedy)


def _tight_caps(spans: list[Span]) -> Iterator[Finding]:
    passes: Counter[tuple[str, str]] = Counter()
    hits: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
    errors = {child for span in spans if span.error is not None for child in span.children}
    for span in spans:
        if span.kind == "tool":
            place = (span.agent, f"results of {span.agent}'s tool {span.text('gen_ai.tool.name')}")
        elif span.kind in ("request", "reply"):
            place = (span.sender, f"messages from {span.sender} to {span.receiver}")
        else:
            continue
        passes[place] += 1
        refused = span.verdict == "refused" and span.text("error.type") == "CapExceeded"
        an_error = span in errors if span.kind == "reply" else span.kind == "tool" and span.error
        if refused or (span.verdict == "clipped" and not an_error):
            hits[place].append(span)
        if sent_back := span.count("weir.oversize_replies"):
            replies = (span.receiver, f"messages from {span.receiver} to {span.sender}")
            passes[replies] += sent_back
            hits[replies] += [span] * min(sent_back, 100)
    for (actor, what), cut in hits.items():
        if len(cut) >= max(_OFTEN, _OFTEN_SHARE * passes[actor, what]):
            over = [s for s in cut if s.count("weir.bytes_before") > s.count("weir.cap")]
            worst = max(over, key=lambda span: span.count("weir.bytes_before"), default=None)
            size = worst and (
                f" The largest was {worst.count('weir.bytes_before'):,} bytes, against "
                f"{worst.count('weir.cap'):,}."
            )
            yield Finding(
                "caps often hit",
                actor,
                f"{len(cut)} of {passes[actor, what]} {what} were over the cap, first at "
                f"{path_of(cut[0])}.{size or ''}",
                "Ask for less, pass an artifact (Spillable, or spill=True), or raise the cap.",
            )


def _repeats(spans: list[Span]) -> Iterator[Finding]:
    """A call that one run repeats with the same result, or an irreversible one made twice."""
    groups = [
        (calls, "with the same arguments and result")
        for calls in map(_going_nowhere, spans)
        if len(calls) >= _REPEATS
    ]
    made = (s for s in spans if s.kind == "tool" and not s.attributes.get("weir.replayed"))
    final = (span for span in made if span.text("weir.effect") == "irreversible")
    groups += (
        (calls, f"with the same arguments, although it is irreversible{_after_failure(calls)}")
        for _, calls in _grouped(final, lambda span: (span.trace_id, _action(span)))
        if len(calls) > 1
    )
    worst = {
        (c[0].agent, c[0].name): (c, how) for c, how in sorted(groups, key=lambda g: len(g[0]))
    }
    for (agent, _), (calls, how) in worst.items():
        yield Finding(
            "repeated action",
            agent,
            f"{agent} called {calls[0].text('gen_ai.tool.name')} {len(calls)} times {how}, from "
            f"{path_of(calls[0])} to {path_of(calls[-1])}.",
            "Make the first line of its result say what happened, and what to do instead of "
            "calling again. Do a step that must happen once in code, as a graph's node.",
        )


def _limit_stops(spans: list[Span]) -> Iterator[Finding]:
    def limit_of(span: Span) -> str:
        if (stop := span.text("weir.stop")) in _LIMIT_STOPS:
            return stop
        error = span.text("error.type")
        below = (s for child in span.children for _, s in child.walk() if s.kind == "request")
        began_here = error in _LIMIT_ERRORS and all(s.text("error.type") != error for s in below)
        return error if began_here else ""

    requests = [span for span in spans if span.kind == "request"]
    runs = Counter(span.receiver for span in requests)
    for (actor, limit), stops in _grouped(requests, lambda span: (span.receiver, limit_of(span))):
        if limit:
            yield Finding(
                "limit stop",
                actor,
                f"{limit} stopped {len(stops)} of {runs[actor]} runs of {actor}, first at "
                f"{path_of(stops[0])}.",
                "Read that place in `weir trace`. If it was getting somewhere, raise the limit or "
                "split the task. If it went in circles, mend its instructions or its tools.",
            )


def _dominant_role(roots: Sequence[Span]) -> Iterator[Finding]:
    """A role that takes most of the spend.

    Some role always leads, so this counts only if the sum is notable and the role does not already
    have the cheapest model.
    """
    costs = cost_by_role(roots)
    if len({cost.actor for cost in costs}) < 2 or (top := costs[0]).share < _DOMINANT:
        return
    tokens = {cost: cost.input_tokens + cost.output_tokens for cost in costs}
    if all(cost.dollars is not None for cost in costs) and top.dollars:
        rate = {cost: (cost.dollars or 0) / max(tokens[cost], 1) for cost in costs}
        others = [rate[cost] for cost in costs if cost.model != top.model]
        if top.dollars < _NOTABLE_DOLLARS or (others and rate[top] < min(others)):
            return
        spent = f"of the dollars (${top.dollars:,.2f})"
    elif tokens[top] >= _NOTABLE_TOKENS:
        spent = f"of the tokens ({tokens[top]:,})"
    else:
        return
    yield Finding(
        "dominant role",
        top.actor,
        f"{top.actor} spent {top.share:.0%} {spent}, on {top.model}.",
        "Try a cheaper model for this role, with Models(roles=...), or send it less context.",
    )


def _grouped(spans: Iterable[Span], key: Callable[[Span], Key]) -> list[tuple[Key, list[Span]]]:
    groups: defaultdict[Key, list[Span]] = defaultdict(list)
    for span in spans:
        groups[key(span)].append(span)
    return list(groups.items())


def _tools(span: Span) -> frozenset[str]:
    names = span.attributes.get("weir.tools")
    return frozenset(map(str, names)) if isinstance(names, list) else frozenset()


def _side_by_side(a: Span, b: Span) -> bool:
    nested = path_of(a).startswith(f"{path_of(b)}/") or path_of(b).startswith(f"{path_of(a)}/")
    return a.start < b.end and b.start < a.end and not nested


def _going_nowhere(parent: Span) -> list[Span]:
    """The longest series of identical tool calls with no new call or result in between."""
    seen: set[object] = set()
    streak: defaultdict[object, list[Span]] = defaultdict(list)
    longest: list[Span] = []
    for call in (child for child in parent.children if child.kind == "tool"):
        if (key := (_action(call), call.text("weir.digest"))) not in seen:
            seen.add(key)
            streak.clear()
        streak[key].append(call)
        longest = max(longest, streak[key], key=len)
    return longest


def _after_failure(calls: list[Span]) -> str:
    return " (a failed try may or may not have taken effect)" * any(c.error for c in calls[:-1])


def _action(span: Span) -> tuple[str, str]:
    return span.name, span.text("weir.arguments_digest")


def _likeness(a: Span, b: Span) -> float:
    """The share of words that two requests have in common, apart from field names.

    If only digests were recorded, it is 1 for equal requests and otherwise 0.
    """
    ours, theirs = (
        set(re.findall(r"\w+", re.sub(r'"type":"\w+"|"\w+":|\\n', " ", content).lower()))
        for content in (span.text("weir.payload") or span.text("weir.digest") for span in (a, b))
    )
    return len(ours & theirs) / max(len(ours | theirs), 1)
