"""A simulated model: rules in place of an LLM, behind the same interface.

Each decision is a function of the prompt alone. It cannot see the shop and remembers nothing, so
what is missing from its context is really lost to it.
"""

import json
import re
from typing import Any

from weir.actors import Call, Prompt, ScriptedModel

from .._catalog import money
from .._shop import describe
from .browsing import ADDED, PLACED, Finding, basket, browse, left_to_spend
from .tasks import EXAMPLES, Task, cents_in, understand

NOT_UNDERSTOOD = f"The simulated shopper does not understand this task. Try {EXAMPLES}."


def simulated_model(*, record: bool = False) -> ScriptedModel:
    return ScriptedModel(then=decide, model_id="simulated-shopper", record=record)


def decide(prompt: Prompt) -> Call | str:
    """It knows its part from the tools that it is offered."""
    if "reply_next_step" in prompt.tools:
        return _plan(json.loads(prompt.texts[0]))
    if "open_url" not in prompt.tools or not prompt.texts:
        return NOT_UNDERSTOOD
    reports = "reply" in prompt.tools
    task = understand(json.loads(prompt.texts[0]).get("goal", "") if reports else prompt.texts[0])
    move = browse(task, *_seen(prompt)) if task else Finding(False, NOT_UNDERSTOOD)
    if isinstance(move, Call):
        return move
    if not reports:
        return move.text
    summary = prompt.tools["reply"]["inputSchema"]["json"]["properties"]["summary"]
    return Call("reply", {"ok": move.ok, "summary": move.text[: summary.get("maxLength")]})


def _seen(prompt: Prompt) -> tuple[list[str], bool]:
    record = [text for text in prompt.texts[1:] if PLACED.search(text)]
    last = prompt.messages[-1]["content"][-1]
    return record + prompt.results, last.get("toolResult", {}).get("status") == "error"


def _plan(progress: dict[str, Any]) -> Call:
    task = understand(progress["task"])
    if task is None or task.kind == "check_out":
        return _give_up(NOT_UNDERSTOOD)
    if problem := progress.get("claim_rejected"):
        return _give_up(problem)
    steps = progress.get("steps", [])
    reports = [step["report"] for step in steps]
    if placed := next(filter(None, map(PLACED.search, reports)), None):
        return Call("reply_done", {"summary": f"{placed[0]}."})
    if steps and steps[-1]["stop"] != "done":
        return _give_up(reports[-1])
    if goals := _goals(task, reports)[len(steps) :]:
        return Call("reply_next_step", {"goal": goals[0], "later": goals[1:]})
    if task.kind == "compare":
        offers = re.findall(r"\((\S+)\) (\$[\d,]+\.\d\d)", " ".join(reports))
        cents, sku = min((cents_in(price), sku) for sku, price in offers)
        reports.append(f"The cheapest is {sku}, at {money(cents)}.")
    return Call("reply_done", {"summary": " ".join(reports)})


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


def _give_up(reason: str) -> Call:
    return Call("reply_give_up", {"reason": reason})
