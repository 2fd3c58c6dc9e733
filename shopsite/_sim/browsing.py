"""How the simulated shopper works the shop's pages, from the results that it can see."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote_plus

from weir.actors.testing import Call

from .._catalog import money
from .context import Sight
from .tasks import NOT_UNDERSTOOD, Task, Want, cents_in

PRICE = r"\$[\d,]+\.\d\d"
ADDED = re.compile(rf"Added (\d+) × (\S+) at ({PRICE}) each")
PLACED = re.compile(rf"Order \d+ placed[^$]*{PRICE}")
_OFFER = re.compile(rf"^\[(\w\w-\d+)\] (.+), ({PRICE})$", re.MULTILINE)
_CHEAPEST = re.compile(rf"the cheapest (\w\w-\d+) at ({PRICE})")
_PAST_ORDER = re.compile(r"^\[order-(\d+)\] (.+)$", re.MULTILINE)
_IN_CART = re.compile(r"^\[remove-(\S+)\] Remove one of (\d+) ×", re.MULTILINE)
_TOTAL = re.compile(rf"^Total: ({PRICE})", re.MULTILINE)


@dataclass(frozen=True)
class Finding:
    ok: bool
    text: str
    basket: Counter[str] = field(default_factory=Counter)


def browse(task: Task | None, sight: Sight) -> Call | Finding:
    """The next tool call for `task`, or a `Finding` once it has succeeded or failed."""
    seen = sight.seen
    page = seen[-1] if seen else ""
    if placed := next(filter(None, map(PLACED.search, seen)), None):
        return Finding(True, f"{placed[0]}.")
    if sight.failed:
        return Finding(False, page.removeprefix("ShopError: "))
    match task:
        case Task("orders"):
            return list_orders(page) or Call("open_url", {"url": "/orders"})
        case Task("compare"):
            return _compare(task, seen)
        case Task("check_out"):
            wanted = Counter({want.query: want.quantity for want in task.wants})
            return check_out(wanted, task.max_cents, page)
        case Task("add" | "buy"):
            filled = _fill_cart(task, seen, page)
            if isinstance(filled, Call) or not filled.ok or task.kind == "add":
                return filled
            return check_out(filled.basket, task.max_cents, page)
    return Finding(False, NOT_UNDERSTOOD)


def left_to_spend(task: Task, added: Sequence[re.Match[str]]) -> int | None:
    if task.max_cents is None:
        return None
    return task.max_cents - sum(int(line[1]) * cents_in(line[3]) for line in added)


def basket(added: Sequence[re.Match[str]]) -> Counter[str]:
    return sum((Counter({line[2]: int(line[1])}) for line in added), Counter())


def choose(want: Want, page: str) -> Call | Finding | tuple[int, str, str]:
    """Search, and pick the cheapest offer: its cents, SKU and name."""
    if not _is_search(page, want):
        return Call("open_url", {"url": f"/search?q={quote_plus(want.query)}"})
    if not (offers := _offers(page)):
        return Finding(False, f"The shop has nothing that matches {want.query!r}.")
    cents, sku, name = offers[0]
    if want.max_cents is not None and cents * want.quantity > want.max_cents:
        return Finding(
            False, f"Nothing fits {want}: the cheapest is {sku} ({name}) at {money(cents)}."
        )
    return offers[0]


def cart_in(page: str) -> Counter[str]:
    return Counter({sku: int(quantity) for sku, quantity in _IN_CART.findall(page)})


def check_out(wanted: Counter[str], max_cents: int | None, page: str) -> Call | Finding:
    if page.startswith("Checkout:") and (total := _TOTAL.search(page)):
        if max_cents is not None and cents_in(total[1]) > max_cents:
            return Finding(False, f"The total of {total[1]} is over {money(max_cents)}.")
        return Call("click", {"ref": "place-order"})
    if not page.startswith("Cart:"):
        return Call("open_url", {"url": "/cart"})
    if missing := wanted - cart_in(page):
        return Finding(False, f"The cart lacks {', '.join(missing)}, so nothing was ordered.")
    if extra := cart_in(page) - wanted:
        return Call("click", {"ref": f"remove-{next(iter(extra))}"})
    return Call("click", {"ref": "checkout"})


def list_orders(page: str) -> Finding | None:
    if not page.startswith("Order history"):
        return None
    orders = [f"Order {number}: {lines}." for number, lines in _PAST_ORDER.findall(page)]
    return Finding(True, " ".join(orders[-5:]) or "There are no orders.")


def _is_search(page: str, want: Want) -> bool:
    return page.startswith("Search:") and f"found for {want.query!r}" in page.partition("\n")[0]


def _offers(page: str) -> list[tuple[int, str, str]]:
    """The offers on a search page, cheapest first. A page cut to its first line has only one."""
    offers = sorted((cents_in(price), sku, name) for sku, name, price in _OFFER.findall(page))
    return offers or [
        (cents_in(price), sku, "The cheapest match") for sku, price in _CHEAPEST.findall(page)
    ]


def _fill_cart(task: Task, seen: Sequence[str], page: str) -> Call | Finding:
    added = list(filter(None, map(ADDED.match, seen)))
    done = working_on = 0
    for result in seen:  # early results may be gone, so it goes by the latest search that it sees
        later = range(done, len(task.wants))
        working_on = next((i for i in later if _is_search(result, task.wants[i])), working_on)
        done = working_on + 1 if ADDED.match(result) else done
        done = len(task.wants) if result.startswith("Cart:") else done
    if done < len(task.wants):
        return _add(task.wants[max(done, working_on)].within(left_to_spend(task, added)), page)
    said = " ".join(f"{line[0]}." for line in added)
    if len(added) == len(task.wants):
        return Finding(True, said, basket(added))
    if page.startswith(("Cart:", "Checkout:")):  # it cannot recall all that it added
        return Finding(True, said, cart_in(page))
    return Call("open_url", {"url": "/cart"})


def _add(want: Want, page: str) -> Call | Finding:
    if page.startswith("Product "):
        if f"[quantity] Field, now {want.quantity}\n" in page:
            return Call("click", {"ref": "add-to-cart"})
        return Call("fill", {"ref": "quantity", "text": str(want.quantity)})
    choice = choose(want, page)
    return Call("click", {"ref": choice[1]}) if isinstance(choice, tuple) else choice


def _compare(task: Task, seen: Sequence[str]) -> Call | Finding:
    listed = []
    for want in task.wants:
        page = next((page for page in reversed(seen) if _is_search(page, want)), "")
        if not isinstance(choice := choose(Want(want.query), page), tuple):
            return choice
        listed += [f"{name} ({sku}) {money(cents)}" for cents, sku, name in _offers(page)[:6]]
    return Finding(True, f"{', '.join(listed)}.")
