"""The roles in which the simulated shopper directs others."""

import json
import re
from typing import Any

from weir.actors.testing import Call

from .._catalog import money
from .._shop import describe
from .browsing import ADDED, PLACED, PRICE, basket, left_to_spend
from .context import Move, Sight
from .tasks import NOT_UNDERSTOOD, Task, Want, cents_in, understand

_CALLS_AT_ONCE = 16


def read_the_limit(sight: Sight) -> Move:
    task = understand(sight.request)
    return Call("reply", {"max_price": task.max_dollars if task else None})


def route(sight: Sight) -> Move:
    task = understand(sight.request.rpartition("[the user's request]\n")[2])
    if task is None or task.kind == "pick":  # it does not read the earlier turns
        return "none"
    return "orders" if task.kind == "orders" else "sales"


def plan_next_step(sight: Sight) -> Move:
    task, steps = understand(sight.fields["task"]), sight.fields.get("steps", [])
    if task is None or task.kind not in ("buy", "add", "compare", "orders"):
        return sight.give_up(NOT_UNDERSTOOD)
    if problem := sight.fields.get("claim_rejected"):
        return sight.give_up(problem)
    reports = [step["report"] for step in steps]
    if placed := next(filter(None, map(PLACED.search, reports)), None):
        return Call("reply_done", {"summary": f"{placed[0]}."})
    if steps and steps[-1]["stop"] != "done":
        return sight.give_up(reports[-1])
    if goals := _goals(task, reports)[len(steps) :]:
        return Call("reply_next_step", {"goal": goals[0], "later": goals[1:]})
    if task.kind == "compare":
        offers = re.findall(rf"\((\S+)\) ({PRICE})", " ".join(reports))
        cents, sku = min((cents_in(price), sku) for sku, price in offers)
        reports.append(f"The cheapest is {sku}, at {money(cents)}.")
    return Call("reply_done", {"summary": " ".join(reports)})


def plan_in_parallel(sight: Sight) -> Move:
    task, steps = understand(sight.fields["input"]["text"]), sight.fields["steps"]
    if problem := sight.fields.get("claim_rejected"):
        return sight.give_up(problem)
    if failed := [step["report"] for step in steps if step["status"] == "failed"]:
        return sight.give_up(failed[0].removeprefix("ShopError: "))
    if any(step["status"] == "pending" for step in steps):
        return Call("reply_continue")
    if steps:
        return Call("reply_done", {"summary": steps[-1]["report"]})
    if task and task.kind in ("compare", "orders"):
        plan = [{"id": "ask", "target": "clerk", "params": {"text": "{{input.text}}"}}]
        return Call("reply_plan", {"steps": plan})
    if not (task and task.kind == "buy"):
        return sight.give_up(NOT_UNDERSTOOD)
    wants = {f"find{number}": want for number, want in enumerate(task.wants, 1)}
    plan = [{"id": id, "target": "finder", "params": _lookup(w, task)} for id, w in wants.items()]
    lines = [{"sku": f"{{{{{id}.sku}}}}", "quantity": want.quantity} for id, want in wants.items()]
    order: dict[str, Any] = {"lines": lines, "max_total": task.max_dollars}
    return Call("reply_plan", {"steps": [*plan, {"id": "order", "target": "buy", "params": order}]})


def supervise(sight: Sight) -> Move:
    task = understand(sight.request)
    briefs = [json.loads(text) if text.startswith("{") else {"brief": text} for text in sight.seen]
    if failed := [brief["brief"] for brief in briefs if brief.get("status") != "done"]:
        return sight.give_up(failed[0])
    if task and task.kind in ("compare", "orders"):
        return Call("clerk", {"text": sight.request})
    if not (task and task.kind == "buy"):
        return sight.give_up(NOT_UNDERSTOOD)
    if to_find := task.wants[len(briefs) :][:_CALLS_AT_ONCE]:
        return [Call("finder", _lookup(want, task)) for want in to_find]
    skus = (json.loads(brief["brief"])["sku"] for brief in briefs)
    lines = [{"sku": sku, "quantity": w.quantity} for sku, w in zip(skus, task.wants, strict=False)]
    return Call("buyer", {"lines": lines})


def _lookup(want: Want, task: Task) -> dict[str, Any]:
    cents = want.within(task.max_cents).max_cents
    return {
        "product": want.query,
        "max_each": None if cents is None else cents // want.quantity / 100,
    }


def _goals(task: Task, reports: list[str]) -> list[str]:
    if task.kind == "orders":
        return ["List my orders"]
    if task.kind == "compare":
        return [f"Compare {want.query}" for want in task.wants]
    added = list(filter(None, map(ADDED.match, reports)))
    goals = [f"Add to the cart: {want.within(left_to_spend(task, added))}" for want in task.wants]
    if task.kind == "add":
        return goals
    chosen = describe(basket(added)) if len(added) == len(goals) else "what was added"
    return [*goals, f"Check out with: {chosen}"]
