"""`weir graph`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from weir.bus import Bus
from weir.bus._internal import EdgeInfo, UnguardedPath, edges_of, unguarded_paths_of

from .._output.terminal import console, one_line, plain, print_json, table


def show_graph(bus: Bus, format: str) -> None:
    edges, paths = edges_of(bus), unguarded_paths_of(bus)
    if format == "json":
        print_json({"edges": edges, "unguarded_paths": paths} if paths else {"edges": edges})
    elif format == "mermaid":
        console().print(plain(mermaid(edges, paths)), soft_wrap=True)
    else:
        shown = table("from", "to", "request", "reply")
        for edge in edges:
            shown.add_row(*map(plain, (edge.sender, edge.receiver, *_labels(edge))))
        console().print(shown)
        if paths:
            _show_paths(paths)


def _show_paths(paths: Sequence[UnguardedPath]) -> None:
    title = f"Paths from an untrusted source to an irreversible effect with no guard: {len(paths)}"
    shown = table("source", "way", "effect", "remedy")
    for path in paths:
        shown.add_row(*map(one_line, (path.source, " → ".join(path.way), path.effect, path.remedy)))
    console().print(plain(f"\n{title}", "bold yellow"), shown)


def mermaid(edges: Sequence[EdgeInfo], paths: Sequence[UnguardedPath] = ()) -> str:
    names = dict.fromkeys(name for edge in edges for name in (edge.sender, edge.receiver))
    ids = {name: f"n{number}" for number, name in enumerate(names)}
    lines = ["flowchart LR", *(f'  {id}["{name}"]' for name, id in ids.items())]
    for edge in edges:
        label = "<br>→ ".join(filter(None, _labels(edge))).replace("|", "#124;")
        arrow = "-->" if edge.reply else "-.->"
        lines.append(f'  {ids[edge.sender]} {arrow}|"{label}"| {ids[edge.receiver]}')
    return "\n".join([*lines, *_mermaid_paths(paths, ids)])


def _mermaid_paths(paths: Sequence[UnguardedPath], ids: Mapping[str, str]) -> Iterator[str]:
    """Draw each source and effect beside its actor, with a thick arrow from one to the other."""
    sources = _numbered("s", ((path.way[0], path.source) for path in paths))
    effects = _numbered("e", ((path.way[-1], path.effect) for path in paths))
    for (actor, name), id in sources.items():
        yield f'  {id}(["untrusted: {_escaped(name)}"]):::unguarded -.- {ids[actor]}'
    for (actor, name), id in effects.items():
        yield f'  {ids[actor]} -.- {id}(["irreversible: {_escaped(name)}"]):::unguarded'
    for path in paths:
        source, effect = sources[path.way[0], path.source], effects[path.way[-1], path.effect]
        yield f'  {source} ==>|"no guard: {" → ".join(path.way)}"| {effect}'
    for remedy in dict.fromkeys(path.remedy for path in paths):
        yield f"  %% {_escaped(remedy)}"
    if paths:
        yield "  classDef unguarded stroke:#c02626,stroke-width:2px"


def _numbered(prefix: str, steps: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    return {step: f"{prefix}{number}" for number, step in enumerate(dict.fromkeys(steps))}


def _escaped(text: str) -> str:
    """Escape a label for Mermaid. A step's subject can be any text, unlike an actor's name."""
    return re.sub(r"[^\w .,=()-]", lambda match: f"#{ord(match[0])};", text)


def _labels(edge: EdgeInfo) -> tuple[str, str]:
    reply = f"{edge.reply} ≤ {edge.max_reply_bytes:,} B" if edge.reply else ""
    return f"{edge.request} ≤ {edge.max_request_bytes:,} B", reply
