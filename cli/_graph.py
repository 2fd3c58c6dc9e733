"""`weir graph`."""

from collections.abc import Sequence

from weir.bus import Bus
from weir.bus._internal import EdgeInfo, edges_of

from ._terminal import console, plain, print_json, table


def show_graph(bus: Bus, format: str) -> None:
    edges = edges_of(bus)
    if format == "json":
        print_json({"edges": edges})
    elif format == "mermaid":
        console().print(plain(mermaid(edges)), soft_wrap=True)
    else:
        shown = table("from", "to", "request", "reply")
        for edge in edges:
            shown.add_row(*map(plain, (edge.sender, edge.receiver, *_labels(edge))))
        console().print(shown)


def mermaid(edges: Sequence[EdgeInfo]) -> str:
    names = dict.fromkeys(name for edge in edges for name in (edge.sender, edge.receiver))
    ids = {name: f"n{number}" for number, name in enumerate(names)}
    lines = ["flowchart LR", *(f'  {id}["{name}"]' for name, id in ids.items())]
    for edge in edges:
        label = "<br>→ ".join(filter(None, _labels(edge))).replace("|", "#124;")
        arrow = "-->" if edge.reply else "-.->"
        lines.append(f'  {ids[edge.sender]} {arrow}|"{label}"| {ids[edge.receiver]}')
    return "\n".join(lines)


def _labels(edge: EdgeInfo) -> tuple[str, str]:
    reply = f"{edge.reply} ≤ {edge.max_reply_bytes:,} B" if edge.reply else ""
    return f"{edge.request} ≤ {edge.max_request_bytes:,} B", reply
