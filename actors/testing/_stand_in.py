"""A simulated model for any app: it makes valid calls and replies, and understands nothing."""

import json
import re
from random import Random
from typing import Any

from ._made_up import made_up
from ._scripted import Call, Prompt

_TOOL_CALLS = 2
_PLAN_STEPS = 2
_UNHELPFUL = ("reply_give_up", "reply_hand_back", "what_is_left", "read_artifact")
_TARGET = re.compile(r"^- ([\w-]+): .*(?:\n(?!- |  params: ).*)*\n  params: (.+)$", re.MULTILINE)
_LABEL = re.compile(r"^- (\S+): ", re.MULTILINE)


def stand_in(prompt: Prompt) -> str | Call:
    """A move for `ScriptedModel(then=stand_in)` that drives any app with no script.

    It makes up to two tool calls and then replies, and it knows Weir's patterns well enough to take
    each to its end. Its choices depend on the prompt alone. Its arguments are made up from the
    schemas, so the app's tools must be safe to call.
    """
    request, turns = _latest_request(prompt)
    random = Random(f"{request}{turns}")

    def call(name: str) -> Call:
        return Call(name, made_up(prompt.tools[name]["inputSchema"]["json"], random))

    offered = [name for name in prompt.tools if name not in _UNHELPFUL]
    replies = [name for name in offered if name == "reply" or name.startswith("reply_")]
    tools = [name for name in offered if name not in replies]
    if tools and turns < min(_TOOL_CALLS, len(tools)):
        return call(Random(request).sample(tools, len(tools))[turns])
    fields = _fields(request)
    steps = fields.get("steps") or ()
    if "reply_next_step" in replies:
        done = len(steps) >= _PLAN_STEPS or not fields.get("steps_left")
        return call("reply_done" if done else "reply_next_step")
    if "reply_plan" in replies:
        if not steps:
            return _plan(prompt.instructions, fields.get("steps_left", 1), random)
        pending = any(step["status"] == "pending" for step in steps)
        return call("reply_continue" if pending else "reply_done")
    if "reply_handoff" in replies and fields.get("trail"):
        replies.remove("reply_handoff")
    if replies:
        return call(random.choice(replies))
    if prompt.instructions.startswith("Route the user's request"):
        return str(random.choice(_LABEL.findall(prompt.instructions.partition("\nIf none")[0])))
    return "Stand-in reply."


def _latest_request(prompt: Prompt) -> tuple[str, int]:
    """The user's last words, and how many turns the model has taken since."""
    turns = 0
    for message in reversed(prompt.messages):
        turns += message["role"] == "assistant"
        texts = [block["text"] for block in message["content"] if "text" in block]
        if texts and message["role"] == "user":
            return texts[0], turns
    return "", turns


def _fields(request: str) -> dict[str, Any]:
    try:
        return dict(json.loads(request))
    except (ValueError, TypeError):
        return {}


def _plan(instructions: str, most: int, random: Random) -> Call:
    targets = _TARGET.findall(instructions)
    steps = [
        {"id": f"step{number}", "target": name, "params": made_up(json.loads(schema), random)}
        for number, (name, schema) in enumerate(random.sample(targets, min(len(targets), most, 3)))
    ]
    return Call("reply_plan", {"steps": steps})
