"""The roles in which the simulated shopper uses the shop itself."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from weir.actors.testing import Call

from .._catalog import money
from .browsing import PRICE, Finding, browse, cart_in, check_out, choose, list_orders
from .context import Move, Sight
from .tasks import Task, Want, understand

_LISTED = re.compile(rf"\((\w\w-\d+)\) {PRICE}")


def work_alone(sight: Sight) -> Move:
    if problem := sight.request.partition("A check of the real state found: ")[2]:
        return sight.give_up(problem)
    if lines := sight.fields.get("lines"):
        return _conclude(browse(Task("buy", _wants(lines)), sight), sight)
    return _conclude(browse(_in_view_of(sight.earlier, understand(sight.request)), sight), sight)


def execute(sight: Sight) -> Move:
    wrong = sight.fields.get("verify_cart")
    move = _fix(wrong, sight) if wrong else browse(understand(sight.fields.get("goal", "")), sight)
    if isinstance(move, Call):
        return move
    limit = sight.reply_fields["summary"].get("maxLength", 300)
    return Call("reply", {"ok": move.ok, "summary": move.text[:limit]})


def look_up(sight: Sight) -> Move:
    limits = [sight.fields.get(name) for name in ("max_each", "max_price")]
    cents = min((round(limit * 100) for limit in limits if limit is not None), default=None)
    want = Want(sight.fields["product"].lower(), 1, cents)
    choice = choose(want, sight.seen[-1] if sight.seen else "")
    if not isinstance(choice, tuple):
        return _conclude(choice, sight)
    return Call("reply_found", {"sku": choice[1], "name": choice[2], "price": choice[0] / 100})


def fill_the_cart(sight: Sight) -> Move:
    task = understand(sight.request)
    if task and task.kind != "buy":
        return sight.give_up("This workflow only buys things.")
    move = browse(task and replace(task, kind="add"), sight)
    if task and isinstance(move, Finding) and move.ok:
        return Call("reply_wanted", _wanted(move.basket, task))
    return _conclude(move, sight)


def take_the_baton(sight: Sight) -> Move:
    if note := sight.fields.get("note"):
        limit = note.get("max_total")
        cents = None if limit is None else round(limit * 100)
        return _conclude(browse(Task("check_out", _wants(note["lines"]), cents), sight), sight)
    task = understand(sight.fields["task"])
    buying = task is not None and task.kind == "buy"
    move = browse(replace(task, kind="add") if task and buying else task, sight)
    if task and buying and isinstance(move, Finding) and move.ok:
        note = {"type": "Wanted", **_wanted(move.basket, task)}
        return Call("reply_handoff", {"to": "cashier", "note": note})
    return _conclude(move, sight)


def sell(sight: Sight) -> Move:
    last_reply = sight.fields["brief"].rpartition("Reply:")[2]
    task = _in_view_of(last_reply, understand(sight.fields["text"]))
    if task is None or task.kind == "orders":
        return Call("reply_hand_back")
    if task.kind == "limit":
        return f"Your limit is now {money(task.max_cents or 0)}."
    return _conclude(browse(task, sight), sight)


def answer_about_orders(sight: Sight) -> Move:
    task = understand(sight.fields["text"])
    if task is None or task.kind != "orders":
        return Call("reply_hand_back")
    return _conclude(list_orders("".join(sight.seen[-1:])) or Call("list_orders"), sight)


def _conclude(move: Call | Finding, sight: Sight) -> Move:
    if isinstance(move, Call):
        return move
    return move.text if move.ok else sight.give_up(move.text)


def _in_view_of(earlier: str, task: Task | None) -> Task | None:
    """Turn "the second one" into a purchase, if a list was offered just before."""
    if task is None or task.kind != "pick":
        return task
    chosen = _LISTED.findall(earlier)[task.position : task.position + 1]
    return Task("buy", (Want(chosen[0]),)) if chosen else None


def _fix(wrong: dict[str, Any], sight: Sight) -> Call | Finding:
    wanted = Counter({want.query: want.quantity for want in _wants(wrong["should_hold"])})
    page = sight.seen[-1] if sight.seen else ""
    if sight.failed:
        return Finding(False, page)
    if page.startswith("Product "):
        return Call("click", {"ref": "add-to-cart"})
    if page.startswith("Cart:") and (missing := wanted - cart_in(page)):
        return Call("open_url", {"url": f"/product/{next(iter(missing))}"})
    if page.startswith("Cart:") and cart_in(page) == wanted:
        return Finding(True, "The cart is right.")
    return check_out(wanted, None, page)


def _wants(lines: list[dict[str, Any]]) -> tuple[Want, ...]:
    return tuple(Want(line["sku"], line.get("quantity", 1)) for line in lines)


def _wanted(basket: Counter[str], task: Task) -> dict[str, Any]:
    lines = [{"sku": sku, "quantity": quantity} for sku, quantity in basket.items()]
    return {"lines": lines, "max_total": task.max_dollars}
