"""What is measured. A row names a side, its work in `measure`, and that work's options."""

from typing import Literal, NamedTuple

from weir.cli._wire import Profile

from .. import released
from .work import REPLY_CHUNKS

RELEASE = f"Weir {released.VERSION}"
"""A row whose label begins so runs the release's own copy of these benchmarks."""

SIDES = {
    "Bare Strands": "strands",
    "LangGraph": "langgraph",
    "Pydantic AI": "pydantic_ai",
    "OpenAI Agents SDK": "openai_agents",
    "Weir": "weir",
}
FORMATS = {"Chat Completions": "compat", "Responses": "openai", "Anthropic": "anthropic"}


class Table(NamedTuple):
    """With `added`, the rows come in pairs, and the ratio is of what each pair's second adds."""

    title: str
    rounds: int
    rows: dict[str, list[object]]
    against: Literal["first", "fastest peer", "added"] = "first"
    server: Profile | None = None


def _replies(how: str, rounds: int, at_once: int, server: Profile) -> list[Table]:
    return [
        Table(
            f"A reply of {REPLY_CHUNKS} chunks over HTTP, {how}: {name}",
            rounds,
            {
                label: [side, "reply", provider, at_once]
                for label, side in SIDES.items()
                if (side, provider) != ("openai_agents", "anthropic")
            },
            "fastest peer",
            server,
        )
        for name, provider in FORMATS.items()
    ]


def _traced(label: str, side: str) -> dict[str, list[object]]:
    return {label: [side, "purchase"], f"{label}, traced": [side, "purchase", True]}


TABLES = [
    *_replies("unpaced", 15, 1, Profile(reply_tokens=REPLY_CHUNKS)),
    *_replies(
        "50 at once, 100 a second", 3, 50, Profile(reply_tokens=REPLY_CHUNKS, token_rate=100)
    ),
    Table(
        "One ask, 300 characters each way",
        25,
        {
            "asyncio.Queue with msgspec": ["queue", "ask"],
            "Weir, stateless": ["weir", "ask"],
            "Weir, stateful": ["weir", "ask", "stateful"],
        },
    ),
    Table(
        "A whole turn from outside",
        25,
        {"autogen-core": ["autogen", "ask"], "Weir": ["weir", "ask", "turn"]},
    ),
    Table(
        "The purchase: 11 instant model calls, 6 pages",
        25,
        {label: [side, "purchase"] for label, side in SIDES.items()},
    ),
    Table(
        "The purchase, traced",
        41,
        _traced(RELEASE, "weir") | _traced("Bare Strands", "strands") | _traced("Weir", "weir"),
        "added",
    ),
    Table("One loop: Weir", 9, {f"{n} turns": ["weir", "loop", n] for n in (20, 200)}),
    Table("One loop: bare Strands", 3, {f"{n} turns": ["strands", "loop", n] for n in (20, 200)}),
    Table(
        "A crowd of 1,000 purchases at once, 0.5 s a model call",
        3,
        {label: [side, "crowd"] for label, side in SIDES.items() if side != "pydantic_ai"},
    ),
]
