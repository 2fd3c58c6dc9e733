"""What went wrong in a span, in the words that the page and the tree both use."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from weir.bus import errors

from .._span import Span

_CYCLE_CUT = "max_visits"  # a graph goes on after this stop, and can still succeed


class Trouble(NamedTuple):
    """A label for what went wrong. `tone` is the verdict whose colour the label takes."""

    word: str
    tone: str = "refused"


class _Reply(msgspec.Struct):
    """The fields by which the replies of `weir.actors` say that the work was not done."""

    ok: Any = None
    status: Any = None
    summary: Any = None


def cut_in(span: Span) -> Trouble | None:
    if span.verdict in ("clipped", "spilled", "refused"):
        return Trouble(span.verdict, span.verdict)
    if span.text("weir.stop") == _CYCLE_CUT:
        return Trouble(_CYCLE_CUT, "clipped")
    return Trouble("replies over cap", "clipped") if span.count("weir.oversize_replies") else None


def failure_of(span: Span, parent: Span | None) -> Trouble | None:
    """How the span failed, or `None` if it did not.

    A request has also failed if its reply says so, and a reply if it carries its request's error.
    """
    if span.error is not None:
        return Trouble("refused" if span.verdict == "refused" else "failed")
    if span.kind == "reply":
        return _failure_in_reply(span, parent if parent and parent.kind == "request" else None)
    replies = [child for child in span.children if child.kind == "reply"]
    return _stop(span.text("weir.stop")) or (failure_of(replies[-1], span) if replies else None)


def _failure_in_reply(reply: Span, request: Span | None) -> Trouble | None:
    type = reply.text("weir.type")
    if request.error is not None if request else _is_error(type):
        return Trouble("failed")
    if type == "GiveUp":
        return Trouble("gave up")
    # The traces of Weir 0.1 lack `weir.gave_up`, and the payload gives the better word. A `Report`
    # is known by its fields and not by its name, because an app's own reply can be a subclass.
    with suppress(ValueError, RecursionError):
        said = msgspec.json.decode(reply.text("weir.payload"), type=_Reply)
        if said.summary is not None and said.ok is False:
            return Trouble("failed")
        if type == "Outcome" and isinstance(said.status, str):
            return _stop(said.status)
    stop = _stop(request.text("weir.stop")) if request else None
    return stop or (Trouble("gave up") if reply.attributes.get("weir.gave_up") else None)


def _stop(reason: str) -> Trouble | None:
    if reason in ("", "done", _CYCLE_CUT):
        return None
    return Trouble("gave up" if reason == "gave_up" else f"failed: {reason}")


def _is_error(name: str) -> bool:
    found = getattr(errors, name, None)
    return isinstance(found, type) and issubclass(found, errors.WeirError)
