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
    """Show each request to `intake` first, and pin the fields of its reply for `actor`.

    A field that is `None` keeps what an earlier request of the session set. A pin set by code
    always wins. Put this at the top of an app, where requests are the user's words and no model's.
    """
    schema = Schema(intake.boundary.reply)
    if schema.pins or len(schema.classes) != 1:
        raise ConfigError(f"{intake.name} must reply with one Message of plain, unpinned fields.")

    async def run(request: Request, ctx: Context) -> Reply:
        found = fields_of(await ctx.ask(intake, request, attachments=()))
        ctx.pin_defaults(**{name: value for name, value in found.items() if value is not None})
        return await ctx.ask(actor, request, to_user=True)

    boundary = replace(actor.boundary, approval=None)  # or it would be asked for twice
    return Actor(name, boundary, run, calls=[intake, actor], description=actor.description)
