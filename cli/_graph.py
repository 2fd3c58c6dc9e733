"""`weir graph`."""

from collections.abc import Sequence

from weir.bus import Link

from ._terminal import console, plain, print_json, table


def show_graph(links: Sequence[Link], format: str) -> None:
    if format == "json":
        print_json({"links": links})
    elif format == "mermaid":
        console().print(plain(mermaid(links)), soft_wrap=True)
    else:
        shown = table("from", "to", "request", "reply")
        for link in links:
            shown.add_row(*map(plain, (link.sender, link.receiver, *_labels(link))))
        console().print(shown)


def mermaid(links: Sequence[Link]) -> str:
    names = dict.fromkeys(name for link in links for name in (link.sender, link.receiver))
    ids = {name: f"n{number}" for number, name in enumerate(names)}
    lines = ["flowchart LR", *(f'  {id}["{name}"]' for name, id in ids.items())]
    for link in links:
        label = "<br>→ ".join(filter(None, _labels(link))).replace("|", "#124;")
        arrow = "-->" if link.reply else "-.->"
        lines.append(f'  {ids[link.sender]} {arrow}|"{label}"| {ids[link.receiver]}')
    return "\n".join(lines)


def _labels(link: Link) -> tuple[str, str]:
    reply = f"{link.reply} ≤ {link.max_reply_bytes:,} B" if link.reply else ""
    return f"{link.request} ≤ {link.max_request_bytes:,} B", reply
