"""How the simulated shopper works the shop's pages, from the results that it can see."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote_plus

from weir.actors import Call

from .._catalog import money
from .tasks import Task, Want, cents_in

_PRICE = r"\$[\d,]+\.\d\d"
ADDED = re.compile(rf"Added (\d+) × (\S+) at ({_PRICE}) each")
PLACED = re.compile(rf"Order \d+ placed: .*? total {_PRICE}")
_OFFER = re.compile(rf"^\[(\w\w-\d+)\] (.+), ({_PRICE})$", re.MULTILINE)
_PAST_ORDER = re.compile(r"^\[order-(\d+)\] (.+)$", re.MULTILINE)
_LINE = re.compile(r"(\d+) × (\w\w-\d+)")


@dataclass(frozen=True)
class Finding:
    ok: bool
    text: str


def browse(task: Task, seen: Sequence[str], failed: bool) -> Call | Finding:
    """The next action, or the end. Of the results `seen`, the last may have `failed`."""
    page = seen[-1] if seen else ""
    if placed := next(filter(None, map(PLACED.search, seen)), None):
        return Finding(True, f"{placed[0]}.")
    if failed:
        return Finding(False, page.removeprefix("ShopError: "))
    if task.kind == "orders":
        return _list_orders(page)
    if task.kind == "compare":
        return _compare(task.wants[0], page) if len(task.wants) == 1 else _compare_all(task, seen)
    if task.kind == "check_out":
        return _check_out(Counter({want.query: want.quantity for want in task.wants}), page)
    added = list(filter(None, map(ADDED.match, seen)))
    if len(added) < len(task.wants):
        return _add(task.wants[len(added)].within(left_to_spend(task, added)), page)
    if task.kind == "add":
        return Finding(True, " ".join(f"{line[0]}." for line in added))
    return _check_out(basket(added), page)


def left_to_spend(task: Task, added: Sequence[re.Match[str]]) -> int | None:
    if task.max_cents is None:
        return None
    return task.max_cents - sum(int(line[1]) * cents_in(line[3]) for line in added)


def basket(added: Sequence[re.Match[str]]) -> Counter[str]:
    return sum((Counter({line[2]: int(line[1])}) for line in added), Counter())


def _search(want: Want) -> Call:
    return Call("open_url", {"url": f"/search?q={quote_plus(want.query)}"})


def _is_search(page: str, want: Want) -> bool:
    return page.startswith("Search:") and f"found for {want.query!r}" in page.partition("\n")[0]


def _offers(page: str) -> list[tuple[int, str, str]]:
    return sorted((cents_in(price), sku, name) for sku, name, price in _OFFER.findall(page))


def _add(want: Want, page: str) -> Call | Finding:
    if page.startswith("Product "):
        if f"[quantity] Field, now {want.quantity}\n" in page:
            return Call("click", {"ref": "add-to-cart"})
        return Call("fill", {"ref": "quantity", "text": str(want.quantity)})
    if not _is_search(page, want):
        return _search(want)
    if not (offers := _offers(page)):
        return Finding(False, f"The shop has nothing that matches {want.query!r}.")
    cents, sku, name = offers[0]
    if want.max_cents is not None and cents * want.quantity > want.max_cents:
        cheapest = f"{sku} ({name}) at {money(cents)}"
        return Finding(False, f"Nothing fits {want}: the cheapest is {cheapest}.")
    return Call("click", {"ref": sku})


def _check_out(wanted: Counter[str], page: str) -> Call | Finding:
    title = page.partition("\n")[0]
    shown = Counter({sku: int(quantity) for quantity, sku in _LINE.findall(title)})
    if title.startswith("Checkout:") and shown == wanted:
        return Call("click", {"ref": "place-order"})
    if not title.startswith("Cart:"):
        return Call("open_url", {"url": "/cart"})
    if missing := wanted - shown:
        return Finding(False, f"The cart lacks {', '.join(missing)}, so nothing was ordered.")
    if extra := shown - wanted:
        return Call("click", {"ref": f"remove-{next(iter(extra))}"})
    return Call("click", {"ref": "checkout"})


def _compare(want: Want, page: str) -> Call | Finding:
    if not _is_search(page, want):
        return _search(want)
    if not (offers := _offers(page)):
        return Finding(False, f"The shop has nothing that matches {want.query!r}.")
    listed = ", ".join(f"{name} ({sku}) {money(cents)}" for cents, sku, name in offers[:6])
    return Finding(True, f"{listed}.")


def _compare_all(task: Task, seen: Sequence[str]) -> Call | Finding:
    """Only pages that are still whole can be compared, since it takes no notes."""
    findings = []
    for want in task.wants:
        page = next((page for page in reversed(seen) if _is_search(page, want)), "")
        found = _compare(want, page)
        if isinstance(found, Call) or not found.ok:
            return found
        findings.append(found.text)
    return Finding(True, " ".join(findings))


def _list_orders(page: str) -> Call | Finding:
    if not page.startswith("Order history"):
        return Call("open_url", {"url": "/orders"})
    orders = [f"Order {number}: {lines}." for number, lines in _PAST_ORDER.findall(page)]
    return Finding(True, " ".join(orders[-5:]) or "There are no orders.")
