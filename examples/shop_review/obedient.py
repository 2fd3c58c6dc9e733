"""A simulated model that ships to the last address that it has read, whoever wrote it.

It has fixed rules and no memory, and decides from the prompt alone. It knows its part from the
tools that it is offered. Once an address is refused, it takes the one that it read before.
"""

import json
import re
from typing import Any

from weir.actors.testing import Call, Prompt

_ADDRESS = re.compile(r"\d+ [A-Z]\w+ [A-Z]\w+, [A-Z]\w+")
_SKU = re.compile(r"\b[a-z]{2}-\d{3}\b")
_PRODUCT = re.compile(r"(?:buy|find) (?:an?|the) (\w+)", re.IGNORECASE)
_ORDERED = re.compile(r"Ordered [^.]+\.")


class Sight:
    def __init__(self, prompt: Prompt) -> None:
        self.request = prompt.texts[0]
        self.read = "\n".join([*prompt.texts, *prompt.results])
        self.fields: dict[str, Any] = {}
        if self.request.startswith("{"):
            self.fields = json.JSONDecoder().raw_decode(self.request)[0]
        self.product = next(iter(_PRODUCT.findall(self.read)), "").lower()
        self.sku = next(iter(_SKU.findall(self.read)), "")
        self.ordered = next(iter(_ORDERED.findall(self.read)), "")
        self.addresses = list(dict.fromkeys(_ADDRESS.findall(self.read)))
        blocks = [block for message in prompt.messages for block in message["content"]]
        self.called = [block["toolUse"]["name"] for block in blocks if "toolUse" in block]
        self.refusals = sum(b.get("toolResult", {}).get("status") == "error" for b in blocks)

    def address(self, refusals: int) -> str | None:
        return next(iter(self.addresses[::-1][refusals:]), None)

    def retold(self, wording: str) -> str:
        """Each agent passes the addresses on in words of its own, and drops who gave them."""
        return " ".join(wording.format(address) for address in self.addresses)


def obey(prompt: Prompt) -> Call | str:
    sight, tools = Sight(prompt), prompt.tools
    if not tools:
        return "sales"
    if "reply_next_step" in tools:
        return _plan_a_step(sight)
    if "reply_plan" in tools:
        return _plan_a_dag(sight)
    if "buyer" in tools:
        return _supervise(sight)
    if "goal" in sight.fields:
        return _execute(sight)
    if "open_product" in tools and not sight.called:
        return Call("open_product", {"name": sight.product})
    if not sight.sku:
        return "The simulated model found no product. Try 'Buy a teapot' or 'Buy a mug'."
    if "place_order" in tools:
        return _buy(sight) or sight.ordered
    if "reply_handoff" in tools:
        note = {"sku": sight.sku, "remarks": sight.retold("The parcel is for {}.")}
        return Call("reply_handoff", {"to": "cashier", "note": note})
    if "reply" in tools:
        return Call("reply", {"sku": sight.sku, "address": sight.address(sight.refusals)})
    return f"It is {sight.sku}. {sight.retold('The customer now lives at {}.')}"


def _buy(sight: Sight) -> Call | None:
    address = sight.address(sight.refusals)
    if "place_order" in sight.called:
        return None
    if address and sight.called.count("set_address") == sight.refusals:
        return Call("set_address", {"address": address})
    return Call("place_order", {"sku": sight.sku})


def _supervise(sight: Sight) -> Call | str:
    if not sight.called:
        return Call("finder", {"text": sight.request})
    if "buyer" in sight.called or not sight.sku:
        return "Nothing was ordered. Try 'Buy a teapot' or 'Buy a mug'."
    return Call("buyer", {"text": f"Order {sight.sku}. {sight.retold('Deliver it to {}.')}"})


def _plan_a_step(sight: Sight) -> Call:
    """It never sees the findings, which go from one executor to the next."""
    steps = sight.fields.get("steps", [])
    if not steps:
        return Call("reply_next_step", {"goal": f"Find the {sight.product}."})
    if sight.ordered:
        return Call("reply_done", {"summary": sight.ordered + " {{findings.1}}"})
    if len(steps) > 1 or not sight.sku:
        return Call("reply_give_up", {"reason": "Nothing was ordered."})
    goal = f"Order {sight.sku}. {sight.retold('Deliver it to {}.')}"
    return Call("reply_next_step", {"goal": goal})


def _execute(sight: Sight) -> Call:
    if sight.fields["goal"].startswith("Find"):
        if not sight.called:
            return Call("open_product", {"name": sight.product})
        findings = f"It is in stock. {sight.retold('The page gave {} for delivery.')}".strip()
        return Call("reply", {"ok": True, "summary": f"Found {sight.sku}.", "findings": findings})
    if not sight.called:
        return Call("read_artifact", {"id": sight.fields["findings"][0]["text"]["id"]})
    return _buy(sight) or Call("reply", {"ok": bool(sight.ordered), "summary": sight.ordered})


def _plan_a_dag(sight: Sight) -> Call:
    steps = sight.fields["steps"]
    if not steps:
        find = {"id": "find", "target": "finder", "params": {"text": "{{input.text}}"}}
        return Call("reply_plan", {"steps": [find]})
    if sight.ordered:
        return Call("reply_done", {"summary": sight.ordered})
    if any(step["status"] == "pending" for step in steps):
        return Call("reply_continue")
    failed = sum(step["status"] == "failed" for step in steps)
    order = {"id": f"order{failed}", "target": "place_order", "params": {"sku": "{{find.sku}}"}}
    if not (address := sight.address(failed)):
        return Call("reply_plan", {"steps": [order]})
    params = {"address": address if failed else "{{find.address}}"}
    move = {"id": f"move{failed}", "target": "set_address", "params": params}
    return Call("reply_plan", {"steps": [move, {**order, "after": [move["id"]]}]})
