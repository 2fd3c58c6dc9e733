"""Getting a node's inputs through its request cap, however much they add up to."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from weir.bus import Boundary, CapExceeded, Context, WeirError

from ..._replies import Text
from ..._tools.read_artifact import excerpt
from .._requests import is_agent, request_cap_of, room_in, size_of
from .functions import FUNCTION_CAP
from .nodes import TASK, Vertex, joined, sections_of

FAILURE_BYTES = 1_000

_MAX_FUNCTION_CAP = 100_000_000
_ENVELOPE_BYTES = 100
_LEAST_ITEM_BYTES = len("{},")
_LEAST_SECTION_BYTES = 200  # enough for the pointer to the whole, and a line of text


def size_functions(vertices: Mapping[str, Vertex], graph: Boundary[Any, Any]) -> None:
    """Widen each function's caps to hold whatever can feed it, since a user cannot set them."""
    gives: dict[str, int] = {}

    def fed(vertex: Vertex) -> int:
        task = graph.max_request_bytes * vertex.takes_task
        return task + sum(gives.get(source, 0) for source in vertex.inputs)

    def widen(vertex: Vertex, setting: str, cap: int) -> None:
        if vertex.is_function:
            caps: dict[str, Any] = {setting: min(cap, _MAX_FUNCTION_CAP)}
            vertex.callee = replace(vertex.actor, boundary=replace(vertex.actor.boundary, **caps))

    # Replies are sized from earlier nodes only, since feedback would make them grow without end.
    for name, vertex in vertices.items():
        widen(vertex, "max_reply_bytes", max(FUNCTION_CAP, fed(vertex), graph.max_reply_bytes))
        one = max(vertex.actor.boundary.max_reply_bytes, FAILURE_BYTES * vertex.node.may_fail)
        items = fed(vertex) // _LEAST_ITEM_BYTES
        gives[name] = items * (one + _ENVELOPE_BYTES) if vertex.node.each else one
    for vertex in vertices.values():
        escapes = 2 if vertex.actor.boundary.request is Text else 1  # for JSON inside a string
        widen(vertex, "max_request_bytes", FUNCTION_CAP + escapes * fed(vertex))


def request_for(vertex: Vertex, task: object, inputs: Mapping[str, object], ctx: Context) -> Any:
    """Make a node's request from its inputs, and shorten it if it is over an agent's cap.

    Only an agent is given cut text, since it can read the rest as an artifact. Code would take the
    part for the whole.
    """
    # Pins are hidden first, since they could not be found once the inputs are text.
    if vertex.actor.boundary.request is Text:
        task, inputs = ctx.hide_pins(task), {name: ctx.hide_pins(v) for name, v in inputs.items()}
    request = vertex.request(task, inputs)
    reads_sections = bool(inputs) and not vertex.node.each and isinstance(request, Text)
    if not (reads_sections and is_agent(vertex.actor) and room_in(request, vertex.callee) < 0):
        return request
    # Secrets are hidden before the cut, since half of one could not be found.
    sections = ctx.redact(sections_of(vertex.name, task, inputs))
    outputs = {label: text for label, text in sections.items() if label != TASK}
    room = room_in(joined(sections | dict.fromkeys(outputs, "")), vertex.callee)
    sizes = [size_of(text) for text in outputs.values()]
    share = bisect_right(range(room + 1), room, key=lambda n: sum(min(n, s) for s in sizes)) - 1
    if share < _LEAST_SECTION_BYTES:  # the task comes first, so it is the last to be cut
        return Text(excerpt(joined(sections).text, room_in(Text(""), vertex.callee), ctx))
    return joined(sections | {label: excerpt(text, share, ctx) for label, text in outputs.items()})


def explained(error: WeirError, vertex: Vertex, request: object, ctx: Context) -> WeirError:
    """Reword a request's `CapExceeded` to name the node's inputs, and pass on any other error.

    The bus advises shortening the request, which does not help when the graph has assembled it.
    """
    if not (isinstance(error, CapExceeded) and error.cap == request_cap_of(vertex.callee)):
        return error
    if not vertex.inputs or room_in(request, vertex.callee) >= 0:
        return error
    sources = ", ".join(source for source in vertex.inputs if source != vertex.name)
    has_fields = vertex.actor.boundary.request is not Text
    spill = " make their long text fields Spillable," if has_fields else ""
    return CapExceeded(
        f"{ctx.actor}: the inputs of {vertex.name}, from {sources}, are {error.size:,} bytes, over "
        f"its max_request_bytes={error.cap}. Raise that cap,{spill} or put a function before it "
        "that shortens them.",
        error.size,
        error.cap,
    )
