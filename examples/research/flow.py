"""The steps are fixed, so a graph takes the place of the agent's loop."""

from collections.abc import Mapping
from typing import Any

from weir.actors import Text
from weir.actors.patterns import Node, graph
from weir.bus import Actor


def build(agent: Actor[Text, Text], team: Mapping[str, Actor[Any, Any]]) -> Actor[Text, Text]:
    nodes = [
        Node(team["researcher"]),
        Node(team["analyst"], after=["researcher"]),
        Node(team["summariser"], after=["researcher"]),
        Node(team["writer"], after=["analyst", "summariser"]),
    ]
    return graph("research", agent.boundary, nodes, timeout=300)
