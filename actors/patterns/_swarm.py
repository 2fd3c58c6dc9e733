"""Peers that pass control to each other, with a small typed note."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypeVar, Unpack

import msgspec

from weir.bus import Actor, Boundary, CapExceeded, Context, Message
from weir.bus.errors import ConfigError, UndeclaredCall
from weir.bus.lowlevel import clip, encode

from .._agent.llm import AgentOptions, llm
from .._limits import require_positive
from .._replies import GiveUp, Outcome, Status, Text, as_text, succeeded
from .._tools.toolbox import Tools
from ._steps import by_name, conclude, require_request

Note = TypeVar("Note")

_IRREVERSIBLE_BYTES = 2_000
_REPLY_BYTES = 8_000

_PEER = """\
You are {name}, one of several peers on a `task`. `note` is from the peer before you, `trail` \
lists who has had the task, and `irreversible` what must not be done again. Do your own part. An \
answer ends the work, and is all that the user sees, so make it cover the whole task."""

_HANDS_OVER = """ \
If the task is not complete, hand over. The next peer sees only the task and your note, so repeat \
what it needs from the note that you got. Keep your note under {note_bytes} bytes. Once `trail` \
has {handoffs} names, nobody can take over: answer or give up."""


class Baton(Message, Generic[Note], omit_defaults=True):
    """What a peer is given: the task, who has had it, and the last one's note."""

    task: str
    """The user's request."""
    note: Note | None = None
    """The note from the peer before, or `None` for the first peer."""
    trail: tuple[str, ...] = ()
    """The names of the peers that have had the task, in order."""
    irreversible: str = ""
    """The irreversible steps so far, which must not be repeated."""


class Handoff(Message, Generic[Note], tag=True):
    """Pass control to another peer, with all that it needs to know in `note`."""

    to: str
    """The name of the next peer, which must be in the sender's `hands_to`."""
    note: Note
    """A value of the swarm's `note` type, within its `max_note_bytes`."""


@dataclass(frozen=True)
class Peer:
    """One member of a `swarm`."""

    name: str
    """The name by which other peers hand over to it."""
    agent: str | Actor[Any, Any]
    """The instructions for an agent with `tools`, or an actor that takes a `Baton` and replies with
    a `Handoff` or an answer.
    """
    _: KW_ONLY
    hands_to: Sequence[str] = ()
    """The names of the peers to which it may hand over."""
    tools: Tools = ()
    """The agent's tools. They cannot be given if `agent` is an actor."""
    description: str = ""
    """What it does, which is shown to the peers that can hand over to it."""


def swarm(
    name: str,
    peers: Sequence[Peer],
    *,
    note: Any = str,
    max_note_bytes: int = 500,
    max_handoffs: int = 10,
    max_round_trips: int = 2,
    max_request_bytes: int = 4_000,
    description: str = "",
    **options: Unpack[AgentOptions],
) -> Actor[Text, Outcome]:
    """Build an actor whose peers hand the task to each other until one of them answers.

    The reply is an `Outcome`. A handoff that repeats an earlier one, note and all, ends the run as
    `ping_pong`.

    Args:
        name: The actor's name. A peer made from instructions is named `<name>.<peer>`.
        peers: The members. The first one starts, and handoffs must lead to every other.
        note: The type of the note that goes with each handoff.
        max_note_bytes: The cap on a note, in bytes. A longer one goes back to its model, or raises
            `CapExceeded` if the peer is an actor of your own.
        max_handoffs: The most handoffs. A run that needs more ends as `step_budget`.
        max_round_trips: How many times in a row two peers may go back and forth. More than that
            ends the run as `ping_pong`.
        max_request_bytes: The cap on the task, in bytes.
        description: What the actor does, for a model that can call it.
        **options: The options of each peer that is made from instructions, as for `llm`.
    """
    require_positive("max_note_bytes", max_note_bytes)
    require_positive("max_handoffs", max_handoffs)
    require_positive("max_round_trips", max_round_trips)
    team = by_name(name, "peer", ((peer.name, peer) for peer in peers))
    _check_edges(name, team)
    batons: Any = Baton[note]
    baton_bytes = (
        max_request_bytes + max_note_bytes + _IRREVERSIBLE_BYTES + (max_handoffs + 2) * 100
    )

    async def too_long(baton: object, reply: object, ctx: Context) -> str | None:
        size = len(encode(reply.note)) if isinstance(reply, Handoff) else 0
        over = f"The note is {size:,} bytes, over max_note_bytes={max_note_bytes}. Shorten it."
        return over if size > max_note_bytes else None

    def actor_for(peer: Peer) -> Actor[Any, Any]:
        if not isinstance(peer.agent, str):
            require_request(name, peer.agent, Baton)
            return peer.agent
        replies: Any = Text | GiveUp
        menu = "".join(f"\n- {to}: {team[to].description or to}" for to in peer.hands_to)
        if peer.hands_to:
            fields = [("to", Literal[tuple(peer.hands_to)]), ("note", note)]
            doc = {"__doc__": f"{Handoff.__doc__}{menu}"}
            replies |= msgspec.defstruct("Handoff", fields, bases=(Handoff,), namespace=doc)
        reply_bytes = max(_REPLY_BYTES, max_note_bytes + 200)
        rules = _PEER.format(name=peer.name)
        if peer.hands_to:
            rules += _HANDS_OVER.format(note_bytes=max_note_bytes, handoffs=max_handoffs)
        return llm(
            f"{name}.{peer.name}",
            Boundary(batons, replies, max_request_bytes=baton_bytes, max_reply_bytes=reply_bytes),
            f"{rules}\n\n{peer.agent}",
            tools=peer.tools,
            check=too_long,
            **options,
        )

    actors = {peer.name: actor_for(peer) for peer in peers}

    async def run(task: Text, ctx: Context) -> Outcome:
        baton: Baton[Any] = Baton(task.text)
        holder, seen = peers[0].name, set()

        def end(status: Status, why: str) -> Outcome:
            return Outcome(status, conclude(ctx, status, why), len(trail))

        while True:
            trail = (*baton.trail, holder)
            reply = await ctx.ask(actors[holder], baton, to_user=True)
            if not isinstance(reply, Handoff):
                return end("done" if succeeded(reply) else "gave_up", as_text(ctx.hide_pins(reply)))
            edge, said = f"{holder} → {reply.to}", encode(reply.note)
            if reply.to not in team[holder].hands_to:
                raise UndeclaredCall(f"{edge}: this handoff is not declared. Add it to hands_to.")
            if problem := await too_long(baton, reply, ctx):
                raise CapExceeded(f"{edge}: {problem}", len(said), max_note_bytes)
            route = (*trail, reply.to)
            if (edge, said) in seen or _bounces(route) > 2 * max_round_trips:
                return end("ping_pong", f"The peers go round in circles: {' → '.join(route)}.")
            if len(trail) > max_handoffs:
                why = f"Not done after max_handoffs={max_handoffs}: {' → '.join(trail)}."
                return end("step_budget", why)
            seen.add((edge, said))
            done = clip("; ".join(ctx.irreversible_steps), _IRREVERSIBLE_BYTES)
            baton, holder = Baton(task.text, reply.note, trail, done), reply.to

    # A typed answer becomes JSON inside a string, where escapes can double it.
    widest = 2 * max(actor.boundary.max_reply_bytes for actor in actors.values()) + 100
    boundary = Boundary(Text, Outcome, max_request_bytes=max_request_bytes, max_reply_bytes=widest)
    return Actor(name, boundary, run, calls=list(actors.values()), description=description)


def _bounces(route: Sequence[str]) -> int:
    """How many of the last handoffs were between the same two peers."""
    count = 1
    while count + 2 <= len(route) and route[-count] == route[-count - 2]:
        count += 1
    return count


def _check_edges(name: str, team: dict[str, Peer]) -> None:
    for peer in team.values():
        if peer.tools and not isinstance(peer.agent, str):
            raise ConfigError(
                f"{name}: {peer.name} has both tools and an actor. "
                "Give the tools to that actor instead."
            )
        if isinstance(peer.hands_to, str):
            raise ConfigError(f"{name}: hands_to is a list. Write hands_to=[{peer.hands_to!r}].")
        for to in peer.hands_to:
            if to not in team or to == peer.name:
                others = ", ".join(other for other in team if other != peer.name) or "none"
                raise ConfigError(
                    f"{name}: {peer.name} cannot hand to {to!r}. Its peers: {others}."
                )
    reached = [next(iter(team))]
    for peer_name in reached:
        reached += [to for to in team[peer_name].hands_to if to not in reached]
    if unreached := [peer_name for peer_name in team if peer_name not in reached]:
        raise ConfigError(f"{name}: no handoff leads to {unreached[0]}. Add one, or remove it.")
