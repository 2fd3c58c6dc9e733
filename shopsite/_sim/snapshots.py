"""How the simulated shopper reads a real browser's accessibility snapshot."""

import re
from collections.abc import Callable
from dataclasses import replace

from weir.actors.testing import Call

from .context import Move, Sight

_NODE = re.compile(
    r"""- '?(?P<role>\w+)(?: "(?P<name>.*)")?[^\n"]*?\[ref=(?P<ref>\w+)\]"""
    r"""'?(?:: "?(?P<text>.*?)"?$)?"""
    r"(?::\n *- /url: (?P<url>\S+))?",
    re.MULTILINE,
)
_BUTTONS = {"Add to cart": "add-to-cart", "Place order": "place-order"}


def in_a_real_browser(play: Callable[[Sight], Move], sight: Sight) -> Move:
    """It reads each snapshot as the text page that it knows, and names its move by the real ref."""
    pages = [_read(result) for result in sight.seen]
    seen = [text for text, _ in pages]
    refused = bool(seen) and seen[-1].startswith("Sorry. ")
    if refused:
        seen[-1] = seen[-1].removeprefix("Sorry. ").partition(" | ")[0]
    move = play(replace(sight, seen=seen, failed=sight.failed or refused))
    if isinstance(move, Call) and isinstance(move.arguments, dict) and "ref" in move.arguments:
        refs = pages[-1][1] if pages else {}
        return Call(move.tool, {**move.arguments, "ref": refs.get(move.arguments["ref"], "e0")})
    return move


def _read(snapshot: str) -> tuple[str, dict[str, str]]:
    title, _, tree = snapshot.partition("\n")
    lines, refs = [title], {}
    for node in _NODE.finditer(tree.partition("- navigation")[0]):
        label = node["name"] or node["text"] or ""
        match node["role"]:
            case "link":
                known = (node["url"] or "").removeprefix("/product").strip("/").replace("s/", "-")
            case "button":
                known = _BUTTONS.get(label) or f"remove-{label.rpartition('(')[2].rstrip(')')}"
            case "textbox":
                known, label = "quantity", f"Field, now {node['text']}"
            case _:
                lines.append(label)
                continue
        refs[known] = node["ref"]
        lines.append(f"[{known}] {label}")
    return "\n".join(lines) + "\n", refs
