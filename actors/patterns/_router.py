"""One cheap call picks a label, and exactly one specialist gets the request."""

import unicodedata
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack

import msgspec

from weir.bus import Actor, Boundary, Clippable, Context, Message, Stateful
from weir.bus.errors import ConfigError, Denied, Expired
from weir.bus.lowlevel import Edge, Schema, clip

from .._agent.llm import AgentOptions, llm
from .._agent.waiting import state_of
from .._content import label_of
from .._limits import AgentLimits, AgentStopped, for_one_turn, require_positive
from .._replies import Outcome, Text, as_text, tag_of
from .._tools.convert import actor_of, short_name
from ._requests import only_a_model_reads, room_in, size_of
from ._router_brief import brief_of, turn_of, with_brief
from ._steps import by_name, conclude, union_of

_BRIEF_TURNS = 3
_LABELS_BYTES = size_of(with_brief(Text(""), " ").text)
# A request that was blocked on its way to the router's model must not reach the default instead.
_BLOCKED = ("refusal", "content_filtered", "guardrail_intervened", "hook")


class Routed(Message):
    """The user's words, and a brief of the turns before them."""

    text: str
    """The request, exactly as the user wrote it."""
    brief: Clippable = ""
    """Up to three of the latest turns, within the router's `max_brief_bytes`. It is empty unless
    the router has `conversation=True`.
    """


class HandBack(Message, tag=True):
    """This request is outside your field, and should go to someone else."""


class Direction(Message):
    """Pick the specialist that takes the request, or write the reply yourself."""

    route: str | None = None
    reply: str | None = None

    def __post_init__(self) -> None:
        if bool(self.route) == bool(self.reply):
            raise ValueError("give either a route or a reply")


class RouterState(Message):
    """Where a conversation stands between turns. Journals hold it."""

    stuck: str | None = None
    turns: tuple[str, ...] = ()
    answered: str | None = None
    """The specialist that gave the last reply."""


@dataclass(frozen=True)
class Router:
    """A router's routes and options. It is also the handler of one without `conversation`."""

    classifier: Actor[Text, Text]
    routes: Mapping[str, Actor[Any, Any] | Edge]
    default: str | None
    # The specialists that keep a conversation, which are those that can reply `HandBack`.
    sticky: set[str]
    direction: type[Direction] | None  # what a person answers with, if one is asked
    expires: float | None
    max_brief_bytes: int

    async def __call__(self, request: Text, ctx: Context) -> Any:
        return await Conversation(self, remembers=False)(request, ctx)

    async def classify(self, request: Text, ctx: Context) -> tuple[str | None, str]:
        """Ask the model for a route. Return its label, and what the model said.

        If the answer names no route, the label is the default, or `None` if there is none.
        """
        if ctx.attachments:  # their names are enough for a call that is meant to be cheap
            names = "".join(f"\n{label_of(file)}" for file in ctx.attachments)
            request = Text(request.text + clip(names, max(room_in(request, self.classifier), 0)))
        try:
            said = (await ctx.ask(self.classifier, request)).text
        except AgentStopped as stop:
            if stop.reason in ("model_error", "cut_stream"):
                raise
            route = None if stop.reason in _BLOCKED else self.default
            return route, f"nothing usable ({stop.reason})"
        labels = {_spelling(label): label for label in self.routes}
        exact = said.strip().casefold()
        label = exact if exact in self.routes else labels.get(_spelling(said), self.default)
        return label, repr(clip(said, 200))


def _spelling(label: str) -> str:
    """The label without its case, and without spaces or punctuation of any script around it."""
    text = unicodedata.normalize("NFKC", label).casefold().replace("i\u0307", "i")  # Turkish İ
    around = {char for char in text if unicodedata.category(char)[0] in "PZC" or char == "`"}
    return text.strip("".join(around))


class Conversation:
    """Routes one session's requests, and remembers the latest turns and who answered."""

    def __init__(self, router: Router, *, remembers: bool = True) -> None:
        self.router, self.remembers = router, remembers
        self._stuck: str | None = None
        self._answered: str | None = None
        self._turns: deque[str] = deque(maxlen=_BRIEF_TURNS)

    async def __call__(self, request: Text, ctx: Context) -> Any:
        answer = None
        try:
            reply = await self._route(request, ctx)
            answer = as_text(ctx.hide_pins(reply))
            return reply
        finally:
            if answer is None and ctx.irreversible_steps:
                answer = f"(none, but this was done: {'; '.join(ctx.irreversible_steps)})"
            if answer is not None:
                # Secrets are hidden before the cut, since half of one could not be found.
                asked, answer = ctx.redact(request.text), ctx.redact(answer)
                # A later specialist is shown the files that its brief names.
                asked += "".join(f" [attached: artifact {file.id}]" for file in ctx.attachments)
                self._turns.append(turn_of(asked, answer, self.router.max_brief_bytes))

    def save_state(self) -> RouterState:
        return RouterState(self._stuck, tuple(self._turns), self._answered)

    def restore_state(self, saved: RouterState) -> None:
        self._stuck = saved.stuck if saved.stuck in self.router.sticky else None
        self._answered = saved.answered if saved.answered in self.router.routes else None
        self._turns.extend(saved.turns)

    def _history(self, ctx: Context) -> list[str]:
        """The latest turns, and then those that wait, which a request most likely refers to."""
        waiting = ctx.waiting[-_BRIEF_TURNS:] if self.remembers else []
        said = (
            ctx.redact((each.request.text, f"(none yet: {state_of(each)})")) for each in waiting
        )
        return [*self._turns, *(turn_of(*each, self.router.max_brief_bytes) for each in said)]

    async def _holder(self, ctx: Context) -> str | None:
        return self._stuck

    async def _route(self, request: Text, ctx: Context) -> Any:
        declined = None
        # This is a step, since later turns can change the holder while this one is parked.
        if self.router.sticky:
            declined = await ctx.step("holder", self._holder, effect="read_only")
        if declined and not isinstance(reply := await self._ask(declined, request, ctx), HandBack):
            return reply
        if ctx.irreversible_steps:  # the next specialist could do the same again
            return await self._escalate(request, f"{declined} acted, and then handed it back", ctx)
        remark = f"{declined} has just handed this request back." if declined else ""
        last = f"The last reply was from {self._answered}." if self._answered else ""
        brief = brief_of(self._history(ctx), self.router.max_brief_bytes, remark or last)
        label, said = await self.router.classify(with_brief(request, brief), ctx)
        if label is None:
            return await self._escalate(request, f"the router answered {said}", ctx)
        if label != declined:
            reply = await self._ask(label, request, ctx, remark)
            if not isinstance(reply, HandBack):
                return reply
        return await self._escalate(request, f"{label} handed it back", ctx)

    async def _ask(self, label: str, request: Text, ctx: Context, remark: str = "") -> Any:
        message = self._message_for(label, request, remark, self._history(ctx))
        reply = await ctx.ask(actor_of(self.router.routes[label]), message, to_user=True)
        self._answered = None if isinstance(reply, HandBack) else label
        self._stuck = self._answered if label in self.router.sticky else None
        return reply

    def _message_for(
        self, label: str, request: Text, remark: str, turns: Sequence[str]
    ) -> Text | Routed:
        """The specialist's request, with a brief of earlier turns if it can take one.

        The brief is shortened here, since the boundary would cut off its end, which matters most.
        """
        specialist = actor_of(callee := self.router.routes[label])

        def brief(room: int) -> str:
            return brief_of(turns, min(room, self.router.max_brief_bytes), remark)

        if specialist.boundary.request is Routed:
            return Routed(request.text, brief(room_in(Routed(request.text), callee)))
        remembers = isinstance(specialist.handler, Stateful) and label == self._answered
        if remembers or not only_a_model_reads(specialist):
            return request
        return with_brief(request, brief(room_in(request, callee) - _LABELS_BYTES))

    async def _escalate(self, request: Text, why: str, ctx: Context) -> Any:
        self._answered = None
        summary = conclude(ctx, "escalated", f"This needs a person: {why}.")
        if self.router.direction is None:
            return Outcome("escalated", summary, 0)
        try:
            said = await ctx.question(
                summary, self.router.direction, about=request.text, expires=self.router.expires
            )
        except Denied as refusal:
            # The person's note is left out, since this reply goes to the user.
            why = "Nobody answered in time" if isinstance(refusal, Expired) else "They declined"
            return Outcome("escalated", f"{summary} {why}.", 0)
        if not said.route:
            return Outcome("done", said.reply or "", 0)
        if isinstance(reply := await self._ask(said.route, request, ctx), HandBack):
            return Outcome("escalated", f"{summary} {said.route} handed it back.", 0)
        return reply


def router(
    name: str,
    specialists: Sequence[Actor[Any, Any] | Edge],
    *,
    instructions: str = "",
    default: Actor[Any, Any] | Edge | str | None = None,
    ask_person: bool = True,
    expires: float | None = None,
    conversation: bool = False,
    max_brief_bytes: int = 1_000,
    max_request_bytes: int = 4_000,
    description: str = "",
    **options: Unpack[AgentOptions],
) -> Actor[Text, Any]:
    """Build an actor that sends each request to the one specialist that a model picks.

    The model, which is named `<name>.router`, makes one call with no tools. It sees each
    specialist's description and its label, which is the last part of its name. The router's reply
    is the specialist's own, or an `Outcome` if the request is escalated.

    Args:
        name: The actor's name.
        specialists: Actors that take `Text`, or `Routed` to get a brief as well. Each of their
            reply types needs `tag=True`.
        instructions: Further instructions for the model that picks.
        default: The specialist, or its label, that gets a request for which the model names no
            route. With `None`, such a request is escalated. One that a provider blocks always is.
        ask_person: Whether an escalated request becomes a question, which a person answers with a
            `route` or a `reply`. If not, or if they decline, the reply is an `Outcome` with the
            status `escalated`.
        expires: Seconds until that question counts as declined. With `None`, it does not expire.
        conversation: Whether the model that picks, and the agent that it picks, see the latest
            turns. A specialist that can reply `HandBack` then keeps the session's later requests
            until it does so.
        max_brief_bytes: The most bytes of earlier turns that are shown.
        max_request_bytes: The cap on the request, in bytes.
        description: What the actor does, for a model that can call it.
        **options: The options of the agent that picks, as for `llm`.
    """
    require_positive("max_brief_bytes", max_brief_bytes)
    if expires is not None:
        require_positive("expires", expires, whole=False)
    callees = by_name(name, "specialist", ((short_name(s).casefold(), s) for s in specialists))
    routes = {label: actor_of(callee) for label, callee in callees.items()}
    replies: list[Any] = []
    sticky = set()
    for label, specialist in routes.items():
        if specialist.boundary.request not in (Text, Routed):
            raise ConfigError(f"{name}: its specialist {specialist.name} must take Text or Routed.")
        schema = Schema(specialist.boundary.reply)
        replies += [m for m in schema.members if m is not HandBack] + [None] * schema.nullable
        sticky |= {label} if HandBack in schema.classes else set()
        messages = [cls for cls in schema.classes if issubclass(cls, msgspec.Struct)]
        if untagged := [cls.__name__ for cls in messages if not tag_of(cls)]:
            raise ConfigError(
                f"{name} passes on {untagged[0]} among other replies, so it needs a tag: "
                f"class {untagged[0]}(Message, tag=True)."
            )
    menu = "\n".join(f"- {label}: {actor.description or label}" for label, actor in routes.items())
    options["limits"] = for_one_turn(options.get("limits") or AgentLimits())
    seen_bytes = max_request_bytes + (max_brief_bytes + _LABELS_BYTES if conversation else 0)
    classifier = llm(
        f"{name}.router",
        Boundary(Text, Text, max_request_bytes=seen_bytes, max_reply_bytes=500, attachments=False),
        f"Route the user's request. Answer with one of these labels and nothing else.\n{menu}\n"
        f"If none clearly fits, answer: none\n\n{instructions}",
        **options,
    )
    choice: Any = Literal[tuple(routes)]
    direction: Any = msgspec.defstruct(
        "Direction",
        [("route", choice | None, None)],
        bases=(Direction,),
        namespace={"__doc__": Direction.__doc__},
    )
    spec = Router(
        classifier,
        callees,
        None if default is None else _label_of(name, default, routes),
        sticky,
        direction if ask_person else None,
        expires,
        max_brief_bytes,
    )
    widest = max(1_000, *(actor.boundary.max_reply_bytes for actor in routes.values()))
    return Actor(
        name,
        Boundary(
            Text,
            union_of([Outcome, *replies]),
            max_request_bytes=max_request_bytes,
            max_reply_bytes=widest,
        ),
        Stateful(partial(Conversation, spec), restart=None) if conversation else spec,
        calls=[classifier, *specialists],
        description=description,
    )


def _label_of(router: str, default: object, routes: Mapping[str, Actor[Any, Any]]) -> str:
    wanted = default.actor if isinstance(default, Edge) else default
    for label, actor in routes.items():
        names = (label, actor.name.casefold())
        if wanted is actor or (isinstance(wanted, str) and wanted.casefold() in names):
            return label
    raise ConfigError(
        f"{router}: the default, {wanted!r}, is not one of its specialists. "
        f"Add it to them, or use one of: {', '.join(routes)}.",
        setting="default",
    )
