"""Who spent what."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ._span import CACHE_READ, CACHE_WRITE, Span, all_spans


@dataclass(frozen=True)
class Cost:
    """What one actor spent on one model."""

    actor: str
    """The agent's name."""
    model: str
    """The model's name."""
    simulated: bool
    """Whether the model was a simulated one, and not an LLM."""
    calls: int
    """The number of requests to the model, including retries."""
    input_tokens: int
    """All input tokens, including those read from or written to the prompt cache."""
    cached_tokens: int
    """The input tokens that were read from the provider's prompt cache."""
    output_tokens: int
    """The tokens that the model wrote."""
    dollars: float | None
    """The cost in US dollars, or `None` if the price is unknown."""
    share: float
    """Its part of the whole, from 0 to 1. It is of the dollars if every price is known and anything
    was paid, and otherwise of the tokens.
    """
    unreported: int
    """The calls that failed or were cancelled before they reported usage. The tokens and dollars
    leave them out.
    """
    cache_write_tokens: int = 0
    """The input tokens that were written to the provider's prompt cache."""


def cost_by_role(roots: Iterable[Span]) -> list[Cost]:
    """Add up the model calls in traces for each actor and model, with the largest share first.

    Args:
        roots: The spans that `read_traces` returned.
    """
    groups: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in all_spans(roots):
        if span.kind == "model" and span.count("weir.attempts"):
            groups[span.agent, span.text("gen_ai.request.model")].append(span)
    dollars = {role: _dollars(calls) for role, calls in groups.items()}
    weights = {role: amount or 0.0 for role, amount in dollars.items()}
    if None in dollars.values() or not any(weights.values()):
        weights = {role: sum(map(_tokens, calls)) for role, calls in groups.items()}
    whole = sum(weights.values()) or 1
    costs = (
        Cost(
            *role,
            calls[0].text("gen_ai.provider.name") == "simulated",
            sum(call.count("weir.attempts") for call in calls),
            sum(call.count("gen_ai.usage.input_tokens") for call in calls),
            sum(call.count(CACHE_READ) for call in calls),
            sum(call.count("gen_ai.usage.output_tokens") for call in calls),
            dollars[role],
            weights[role] / whole,
            sum(not _tokens(call) for call in calls),
            sum(call.count(CACHE_WRITE) for call in calls),
        )
        for role, calls in groups.items()
    )
    return sorted(costs, key=lambda cost: -cost.share)


def _tokens(call: Span) -> int:
    return call.count("gen_ai.usage.input_tokens") + call.count("gen_ai.usage.output_tokens")


def _dollars(calls: list[Span]) -> float | None:
    amounts = [call.amount("weir.dollars") for call in calls]
    return None if None in amounts else sum(amount or 0 for amount in amounts)
