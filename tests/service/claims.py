"""A claims desk with much that its customers must not see. Its model is simulated."""

from weir.actors import Models, Text, llm, tool
from weir.actors.testing import ScriptedModel
from weir.bus import Approval, Boundary, Bus, Context, Pinned, WeirError
from weir.bus.events import Event
from weir.journal import Journal
from weir.service import Caller, Service

ADA = Caller("ada", {"limit": 975318642, "tenant": "acme"}, "talk")
STAFF = Caller("sam", {"limit": 9999, "tenant": "head office"}, "all")


class Progress(Event):
    text: str
    to_user: bool = True


class Scored(Event):
    score: float


class FraudSuspected(WeirError):
    pass


@tool(effect="read_only")
async def fraud_score(claim: str, ctx: Context) -> str:
    """Score a claim."""
    ctx.emit(Progress("Checking your claim"))
    ctx.emit(Progress("It looks shady", to_user=False))
    ctx.emit(Scored(0.873190462))
    return "risk 0.873190462"


@tool(effect="irreversible", approval=Approval())
async def pay(dollars: int, limit: Pinned[int], tenant: Pinned[str]) -> str:
    """Pay a claim."""
    return f"Paid {min(dollars, limit)} for {tenant}"


@tool(effect="irreversible", approval=Approval(lambda _, ctx: "This is final.", to_user=True))
async def close(claim: str, limit: Pinned[int]) -> str:
    """Close a claim."""
    return "Closed"


@tool(effect="read_only")
async def ask_date(ctx: Context) -> str:
    """Ask the customer when it happened."""
    return str(await ctx.question("Which day?", int, to_user=True))


assessor = llm("assessor", Boundary(Text, Text), "Assess.", description="Assess a claim.")
agent = llm(
    "claims",
    Boundary(Text, Text),
    "Help.",
    tools=[fraud_score, pay, close, ask_date, assessor],
    conversation=True,
)


def claims_service(*script, **options):
    model = ScriptedModel(*script, then=lambda prompt: (prompt.results or ["Hello."])[-1])
    return Service(Bus(agent).provide(Models(model)).with_journal(Journal(":memory:")), **options)


async def settled(service, posting, caller=ADA):
    """The state of a message that is being posted, once it has ended or waits."""
    state = await posting
    return await service.state(state.session, state.message, caller=caller, wait=20)
