"""The small part of English that the simulated shopper understands."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from .._catalog import money

NOT_UNDERSTOOD = (
    "The simulated shopper does not understand this task. Try 'Buy 2 mugs and a kettle under $70', "
    "'Compare headphones' or 'List my orders'."
)

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_AMOUNT = r"(?:\$\s?(\d{1,9}(?:\.\d\d?)?)|(\d{1,9}(?:\.\d\d?)?)(?: dollars|\$)?)"
_LIMIT = re.compile(
    r",?\s*(?:for |costing |with a total of )?"
    rf"(?:(under|below|less than)|at most|up to|no more than|max(?:imum)?) {_AMOUNT}"
    r"( each)?(?: in total| total)?$"
)
_FILLER = re.compile(r"^(?:(?:me|the|some|an?|cheapest|cheap|new|pairs? of|prices? of) )+")
_BUY = re.compile(r"(?:i want to |i'd like to |can you )?(?:buy|order|purchase|get|i need) (.+)")
_ADD = re.compile(r"add (?:to the cart: )?(.+?)(?: to (?:the |my )?cart)?")
_CHECK_OUT = re.compile(r"check out with: (.+)")
_COMPARE = re.compile(
    r"(?:compare|how much (?:is|are)|what (?:is|are) the prices? of|which is cheaper[,:]?) (.+)"
)
_PICK = re.compile(rf"(?:yes,? )?(?:buy |i'll take )?the ({'|'.join(_ORDINALS)})(?: one)?")
_NEW_LIMIT = re.compile(rf"(?:make it|my (?:limit|budget) is(?: now)?) {_AMOUNT}")
_ORDERS = re.compile(
    r"(?:list|show|what are)(?: me)?(?: all)?(?: of)? (?:my |the )?(?:past |recent )?"
    r"(?:orders|order history)|(?:my )?order history|my orders|what (?:have i ordered|did i order)"
    r"|where(?: is|'s) my order"
)


@dataclass(frozen=True)
class Want:
    query: str
    quantity: int = 1
    max_cents: int | None = None
    """The limit for the whole quantity together."""

    def within(self, cents: int | None) -> "Want":
        limits = [limit for limit in (self.max_cents, cents) if limit is not None]
        return Want(self.query, self.quantity, min(limits, default=None))

    def __str__(self) -> str:
        limit = "" if self.max_cents is None else f" for at most {money(max(self.max_cents, 0))}"
        return f"{self.quantity} × {self.query}{limit}"


@dataclass(frozen=True)
class Task:
    kind: Literal["buy", "add", "check_out", "compare", "orders", "pick", "limit"]
    wants: tuple[Want, ...] = ()
    max_cents: int | None = None
    """The limit for the whole order."""
    position: int = 0

    @property
    def max_dollars(self) -> float | None:
        """The most that the whole order may cost, if the task says."""
        if self.max_cents is not None:
            return self.max_cents / 100
        limits = [want.max_cents for want in self.wants if want.max_cents is not None]
        return sum(limits) / 100 if limits and len(limits) == len(self.wants) else None


def understand(text: str) -> Task | None:
    text = " ".join(re.sub(r"(?<=\d),(?=\d{3})", "", text.lower()).split()).rstrip(".!?")
    text = text.removeprefix("please ").removesuffix("please").rstrip(", ")
    if _ORDERS.fullmatch(text):
        return Task("orders")
    if pick := _PICK.fullmatch(text):
        return Task("pick", position=_ORDINALS.index(pick[1]))
    if limit := _NEW_LIMIT.fullmatch(text):
        return Task("limit", max_cents=cents_in(limit[1] or limit[2]))
    kinds: dict[Literal["buy", "add", "check_out", "compare"], re.Pattern[str]] = {
        "buy": _BUY,
        "add": _ADD,
        "check_out": _CHECK_OUT,
        "compare": _COMPARE,
    }
    for kind, pattern in kinds.items():
        if match := pattern.fullmatch(text):
            return _task(kind, match[1])
    return None


def _task(kind: Literal["buy", "add", "check_out", "compare"], text: str) -> Task | None:
    joints = r",? (?:and|plus)" + (r"|,? (?:or|vs\.?|with)" if kind == "compare" else "")
    limit, last = _LIMIT.search(text), ""
    if limit:
        text, last = text[: limit.start()], limit[0]
    parts = re.split(rf"(?:{joints}|,) ", text)
    # One limit at the end covers everything. Where others have their own, it is the last one's.
    overall = limit and not limit[4] and not any(map(_LIMIT.search, parts))
    if not overall:
        each = limit and limit[4]
        parts = [
            p + last * bool(i == len(parts) or (each and not _LIMIT.search(p)))
            for i, p in enumerate(parts, 1)
        ]
    wants = tuple(filter(None, map(_want, parts)))
    if len(wants) < len(parts):
        return None
    return Task(kind, wants, _cents(limit, 1) if limit and overall else None)


def _want(text: str) -> Want | None:
    limit = _LIMIT.search(text)
    text = _FILLER.sub("", text[: limit.start()] if limit else text)
    count, _, rest = text.partition(" ")
    quantity = 1
    if rest and (count in _NUMBERS or re.fullmatch(r"[0-9]{1,4}x?", count)):
        quantity = _NUMBERS.index(count) if count in _NUMBERS else int(count.rstrip("x"))
        text = _FILLER.sub("", rest.removeprefix("× ").removeprefix("x "))
    if not (quantity and re.fullmatch(r"\w[\w -]{0,59}", text)):
        return None
    return Want(text, quantity, _cents(limit, quantity) if limit else None)


def _cents(limit: re.Match[str], quantity: int) -> int:
    cents = int(Decimal(limit[2] or limit[3]) * 100) - bool(limit[1])
    return cents * quantity if limit[4] else cents


def cents_in(text: str) -> int:
    return int(Decimal(text.replace(",", "").lstrip("$")) * 100)
