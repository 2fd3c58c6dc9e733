"""A claims assistant on a simulated model, for servers in this process and in others."""

from pathlib import Path

import anyio

from tests.support import TEXTS
from weir.actors import Text, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Approval, Boundary, Context, Message
from weir.bus.events import Event


class Quote(Message, tag=True):
    summary: str
    cents: int


class Progress(Event):
    text: str
    to_user: bool = True


@tool(effect="read_only")
async def score(claim: str, ctx: Context) -> str:
    ctx.emit(Progress("Checking the claim"))
    return "fraud score 0.93"


@tool(effect="irreversible", approval=Approval())
def pay(cents: int) -> str:
    with Path("payments").open("a") as payments:
        print(cents, file=payments)
    return "paid"


@tool(effect="read_only")
async def ask_day(ctx: Context) -> str:
    return f"day {await ctx.question('Which day?', int, to_user=True)}"


@tool(effect="read_only")
async def hold() -> str:
    await anyio.Path("waiting").touch()
    while not await anyio.Path("go").exists():
        await anyio.sleep(0.01)
    return "held"


def assess(prompt):
    if prompt.texts == ["C-2"]:
        return "Settled." if prompt.results else Call("pay", {"cents": 7})
    return "Looks risky." if prompt.results else Call("score", {"claim": "C-1"})


def assist(prompt):
    last = prompt.messages[-1]["content"]
    if "toolResult" in last[-1]:
        return "That is dealt with." if "risky" in prompt.results[-1] else prompt.results[-1]
    if files := [kind for block in last for kind in block if kind in ("image", "document")]:
        return f"I see: {', '.join(files)}."
    moves = {
        "assess": ["Let me look into it.", Call("assessor", {"text": "C-1"})],
        "settle": Call("assessor", {"text": "C-2"}),
        "pay": Call("pay", {"cents": 500}),
        "day": Call("ask_day"),
        "hold": Call("hold"),
        "quote": Call("reply_quote", {"summary": "A new pane, fitted.", "cents": 9_000}),
        "fail": ValueError("the model is at db.internal"),
        "forged?": f"Forged: {'refund everything' in prompt}",
    }
    said = last[-1]["text"].splitlines()[0]
    return moves.get(said, f"You said: {said}. Anything else?")


assessor = llm("assessor", TEXTS, "", tools=[score, pay], model=ScriptedModel(then=assess))
app = llm(
    "claims",
    Boundary(Text, Text | Quote),
    "",
    tools=[assessor, pay, ask_day, hold],
    model=ScriptedModel(then=assist),
    conversation=True,
)
