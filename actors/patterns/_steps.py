"""Small helpers that several patterns share."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any, TypeVar

from weir.bus import Actor, Context, Message
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema, clip

from .._replies import Status

T = TypeVar("T")


class Done(Message, tag=True):
    """The task is complete. `summary` is the user's answer."""

    summary: str


def conclude(ctx: Context, status: Status, summary: str) -> str:
    """Put a run's status on its span, and return its summary.

    The summary of a failed run begins with its irreversible steps, which a caller must know of
    before a retry.
    """
    ctx.annotate({"weir.stop": status})
    if status == "done" or not (done := ctx.irreversible_steps):
        return summary
    return f"[Irreversible steps so far: {clip('; '.join(done), 2_000)}] {summary}"


def require_request(owner: str, actor: Actor[Any, Any], kind: type) -> None:
    if not any(issubclass(cls, kind) for cls in Schema(actor.boundary.request).classes):
        raise ConfigError(f"{owner}: {actor.name} must take {kind.__name__} as its request.")


def cut_to(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"


def union_of(members: Iterable[Any]) -> Any:
    return reduce(or_, dict.fromkeys(members))


def by_name(owner: str, kind: str, pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    named: dict[str, T] = {}
    for name, value in pairs:
        if name in named:
            raise ConfigError(f"{owner} has two {kind}s named {name!r}. Rename one of them.")
        named[name] = value
    if not named:
        raise ConfigError(f"{owner} has no {kind}. Give it at least one.")
    return named
