"""How the simulated shopper reads what a real browser shows: pages, changes and opened folds.

It leaves an executor's `position` unread, since each of its steps begins by opening an address.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from weir.actors.testing import Call

from .context import Move, Sight

_CONTROL = re.compile(
    r'\w+ (?:"(?P<name>.*)"|\(\S+\)) \[ref=(?P<ref>\w+)\](?: = "(?P<value>.*)"| (?P<long>.+))?'
)
_FOLD = re.compile(r"\[folded to line \d+: expand (\d+)")
_MENU = re.compile(r'link "Home"|link "\w+ > |\[folded .*: expand (\d+) \| \1 navigation')
_LOOKING_HELPS = re.compile("Use look|Look at the page|The site refused it")
_NAMES = {"Add to cart": "add-to-cart", "Place order": "place-order", "Go to checkout": "checkout"}


@dataclass
class _Page:
    """A browser's page, with its `lines` up to the first `fold` rewritten as on the text page."""

    heading: str
    lines: dict[str, str] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)
    fold: int = 0
    long_link: str = ""
    """A link with a long name is followed by its words, which can run on over several lines."""

    def read(self, shown: Sequence[str]) -> None:
        """Add the lines of one result. A control that is shown again replaces its earlier line."""
        self.fold = 0
        for line in shown:
            if _MENU.match(line := line.removeprefix("+ ")):
                return
            if fold := _FOLD.match(line):
                self.fold = int(fold[1])
                return
            if control := _CONTROL.fullmatch(line):
                name, label = _as_known(control)
                self.refs[name], self.lines[name] = control["ref"], f"[{name}] {label}"
                self.long_link = name if control["long"] else ""
            elif self.long_link:
                self.lines[self.long_link] += f" {line}"
            else:
                self.lines[line] = line

    def __str__(self) -> str:
        return "\n".join([self.heading, *self.lines.values(), ""])


def in_a_real_browser(play: Callable[[Sight], Move], sight: Sight) -> Move:
    """Let `play` decide as if on the text pages, and give its move the browser's own ref."""
    if sight.failed:
        return Call("look") if _LOOKING_HELPS.search(sight.seen[-1]) else play(sight)
    pages = _pages(sight.seen)
    page = pages[-1] if pages else _Page("")
    if page.fold:
        return Call("expand", {"line": page.fold})
    seen = [str(each) for each in pages]
    if refused := page.heading.startswith("Sorry. "):
        seen[-1] = page.heading.removeprefix("Sorry. ").partition(" | ")[0]
    move = play(replace(sight, seen=seen, failed=refused))
    if isinstance(move, Call) and isinstance(move.arguments, dict) and "ref" in move.arguments:
        ref = page.refs.get(move.arguments["ref"])
        return Call(move.tool, {**move.arguments, "ref": ref}) if ref else Call("look")
    return move


def _pages(results: Sequence[str]) -> list[_Page]:
    """Changes and opened folds add to the page before them, and a whole page replaces it."""
    pages: list[_Page] = []
    for result in results:
        heading, *shown = result.split("\n")
        if not pages or pages[-1].heading != heading:
            pages.append(_Page(heading))
        elif any(line.startswith("# ") for line in shown):
            pages[-1] = _Page(heading)
        pages[-1].read(shown)
    return pages


def _as_known(control: re.Match[str]) -> tuple[str, str]:
    """The name and the label that a control has on the text page."""
    label = control["name"] or control["long"] or ""
    if label == "Quantity":
        return "quantity", f"Field, now {control['value']}"
    if label.startswith("Remove "):
        return f"remove-{label.rpartition('(')[2].rstrip(')')}", label
    number, _, rest = label.partition(": ")
    return _NAMES.get(label, number), rest or label
