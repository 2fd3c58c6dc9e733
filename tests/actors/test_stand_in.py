import datetime
import decimal
import enum
import uuid
from random import Random
from typing import Annotated, Any, Literal

import msgspec
import pytest
from msgspec import Meta

from tests.support import TEXTS, ask
from weir.actors import GiveUp, Text, llm, succeeded
from weir.actors.patterns import Peer, dag, loop, planner, router, supervisor, swarm
from weir.actors.testing import ScriptedModel, stand_in
from weir.actors.testing._made_up import made_up
from weir.bus import Boundary, Message


class Colour(enum.Enum):
    RED = "red"


class Tree(Message, tag=True):
    parent: "Tree | None"
    children: list["Tree"]


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[str, Meta(pattern=r"^[A-Z]{2}-\d{4,6}$")],
        Annotated[str, Meta(min_length=40, max_length=40)],
        Annotated[str, Meta(max_length=2)],
        Annotated[int, Meta(gt=10, le=99, multiple_of=5)],
        Annotated[int, Meta(lt=-3)],
        Annotated[float, Meta(gt=0, lt=1)],
        Annotated[list[Literal[1, 2]], Meta(min_length=3)],
        Annotated[dict[str, bool], Meta(min_length=2)],
        Annotated[datetime.datetime, Meta(tz=True)],
        tuple[datetime.date, datetime.timedelta, uuid.UUID, decimal.Decimal, bytes, Colour, Any],
        Tree | GiveUp,
    ],
)
def test_a_made_up_value_fits_its_type(annotation):
    for seed in range(5):
        value = made_up(msgspec.json.schema(annotation), Random(seed))
        assert msgspec.json.decode(msgspec.json.encode(value), type=annotation) is not None


def test_examples_come_first():
    schema = msgspec.json.schema(Annotated[str, Meta(examples=["hp-100"])])
    assert made_up(schema, Random(0)) == "hp-100"


PATTERNS = {
    "loop": lambda tools: loop("a", "", tools=tools),
    "planner": lambda tools: planner("a", "", tools=tools),
    "dag": lambda tools: dag("a", "- not: a target", targets=tools),
    "router": lambda tools: router(
        "a", [llm(n, TEXTS, "", tools=tools) for n in "bc"], instructions="- x: y"
    ),
    "supervisor": lambda tools: supervisor(
        "a", TEXTS, "", specialists=[llm("b", Boundary(Tree, Tree | GiveUp), "", tools=tools)]
    ),
    "swarm": lambda tools: swarm(
        "a", [Peer("b", "", hands_to=["c"]), Peer("c", "", hands_to=["b"], tools=tools)], note=Tree
    ),
}


@pytest.mark.parametrize("pattern", PATTERNS)
async def test_it_sees_each_pattern_to_its_end_with_valid_calls(pattern):
    async def track(order: Annotated[str, Meta(pattern=r"^#\d{5}$")]) -> str:
        """Track an order.

        It takes a while.
        """
        tracked.append(order)
        return "On its way"

    tracked, model = [], ScriptedModel(then=stand_in)
    assert succeeded(await ask(PATTERNS[pattern]([track]), Text("Help"), model))
    assert tracked
    blocks = (
        b for p in model.prompts for m in p.messages for b in m["content"] if "toolResult" in b
    )
    assert all(block["toolResult"]["status"] == "success" for block in blocks)
