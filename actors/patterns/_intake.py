"""Pins from the user's own words, read once, before any paraphrase can lose them."""

from dataclasses import replace
from typing import Any, TypeVar

from weir.bus import Actor, Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema

from .._replies import fields_of

Request = TypeVar("Request")
Reply = TypeVar("Reply")


def with_intake(
    name: str, intake: Actor[Request, Any], actor: Actor[Request, Reply]
) -> Actor[Request, Reply]:
    """Build an actor that reads pins from each request, and then passes the request to `actor`.

    A field of the intake's reply that is `None` keeps what an earlier request of the session set. A
    pin set by code always wins. Put this at the top of an app, where requests are the user's words
    and no model's.

    Args:
        name: The new actor's name.
        intake: Is asked first. Each field of its reply becomes the pin of that name.
        actor: Does the work, and gives the reply.

    Raises:
        ConfigError: The intake's reply is not one message class, or has a pinned field.
    """
    schema = Schema(intake.boundary.reply)
    if schema.pins or len(schema.classes) != 1:
        raise ConfigError(f"{intake.name} must reply with one Message of plain, unpinned fields.")

    async def run(request: Request, ctx: Context) -> Reply:
        found = fields_of(await ctx.ask(intake, request, attachments=()))
        ctx.pin_defaults(**{name: value for name, value in found.items() if value is not None})
        return await ctx.ask(actor, request, to_user=True)

    boundary = replace(actor.boundary, approval=None)  # `actor` asks for the approval itself
    return Actor(name, boundary, run, calls=[intake, actor], description=actor.description)
