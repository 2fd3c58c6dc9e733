"""A support desk: a router, look-ups in parallel, and a refund that is limited and approved."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from weir.actors import Dep, Text, budget, llm, tool
from weir.actors.patterns import HandBack, Routed, router
from weir.bus import Actor, Approval, Boundary, Bus, Context, HiddenPin, Message, Pinned

APPROVE_OVER = 20.0
TENANT_BUDGET = budget(model_calls=10_000)

OrderId = Annotated[str, Meta(max_length=20, examples=["A-1042"])]


class Refused(Exception):
    """The request was turned down, and nothing has changed."""


@dataclass
class BackOffice:
    """Stands in for the shop's own systems."""

    orders: dict[str, tuple[str, float]] = field(default_factory=lambda: {"A-1042": ("ada", 80.0)})
    refunds: dict[str, float] = field(default_factory=dict)

    def price_of(self, order: str, customer: str) -> float:
        owner, price = self.orders.get(order, ("", 0.0))
        if owner != customer:
            raise Refused(f"This customer has no order {order}.")
        return price


class Lookup(Message):
    order: OrderId
    customer: Pinned[str]


async def payment(lookup: Lookup, ctx: Context) -> Text:
    async def read(ctx: Context) -> str:
        office = ctx.dep(BackOffice)
        paid = office.price_of(lookup.order, lookup.customer)
        return f"Paid ${paid:.2f}, refunded ${office.refunds.get(lookup.order, 0):.2f}."

    return Text(await ctx.step("read", read, effect="read_only"))


async def parcel(lookup: Lookup, ctx: Context) -> Text:
    async def track(ctx: Context) -> str:
        ctx.dep(BackOffice).price_of(lookup.order, lookup.customer)
        return "Delivered on Monday."

    return Text(await ctx.step("track", track, effect="read_only"))


def find_refund(order: OrderId, office: Dep[BackOffice]) -> str | None:
    return f"Refunded ${office.refunds[order]:.2f}." if order in office.refunds else None


@tool(
    once="order",
    scope="customer",  # so that a second chat cannot refund it again
    refusals=Refused,
    reconcile=find_refund,
    approval=Approval(lambda given, ctx: APPROVE_OVER < given["dollars"] <= given["max_refund"]),
)
def refund(
    order: OrderId,
    dollars: Annotated[float, Meta(gt=0, examples=[5])],
    customer: Pinned[str],
    max_refund: HiddenPin[float],
    office: Dep[BackOffice],
) -> str:
    """Refund an order, in whole or in part."""
    if dollars > min(max_refund, office.price_of(order, customer)):
        raise Refused("That is more than can be refunded.")  # without the limit, which is hidden
    office.refunds[order] = dollars
    return f"Refunded ${dollars:.2f}."


lookup = Boundary(Lookup, Text, max_request_bytes=200, max_reply_bytes=200, attachments=False)
lookups = [
    Actor("payment", lookup, payment, description="What was paid and refunded for an order."),
    Actor("parcel", lookup, parcel, description="Where an order's parcel is."),
]
talk: Boundary[Routed, Text | HandBack] = Boundary(Routed, Text | HandBack)
orders = llm(
    "orders",
    talk,
    "Answer questions about an order. Make both look-ups at once. Hand anything else back.",
    tools=lookups,
    description="Where an order is, and what it cost.",
)
refunds = llm(
    "refunds",
    talk,
    "Check the order and any photo, and refund it if that is fair. Hand anything else back.",
    tools=[*lookups, refund],
    description="Money back.",
)
desk = router("desk", [orders, refunds], conversation=True)


def new_bus(office: BackOffice) -> Bus:
    return Bus(desk).with_scope("tenant", budget=TENANT_BUDGET, per="day").provide(office)


bus = new_bus(BackOffice())
"""For `weir run` and `weir load`."""
