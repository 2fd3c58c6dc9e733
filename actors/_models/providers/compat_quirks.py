"""What Chat Completions servers ask for by rejecting a request."""

from collections.abc import Callable

from .compat_reader import REASONING_FIELDS
from .request import Json, Quirk, Request

_REFUSED = "unsupported|not permitted|unrecognized"
# Google documents this value for a call that Gemini did not write, and so did not sign.
_UNSIGNED = "skip_thought_signature_validator"


def with_signatures(request: Request) -> Request:
    return _in_replies(_signed)(request)


def _in_replies(change: Callable[[Json], Json]) -> Callable[[Request], Request]:
    def patch(request: Request) -> Request:
        sent = request.body["messages"]
        return request.changed(
            messages=[change(m) if m["role"] == "assistant" else m for m in sent]
        )

    return patch


def _with_reasoning(reply: Json) -> Json:
    return {"reasoning_content": "", **reply}


def _no_reasoning(reply: Json) -> Json:
    return {k: v for k, v in reply.items() if k not in (*REASONING_FIELDS, "reasoning_details")}


def _signed(reply: Json) -> Json:
    """Of calls that were made together, only the first carries a signature."""
    match reply:
        case {"tool_calls": [first, *rest]}:
            extra = {"google": {"thought_signature": _UNSIGNED}}
            return {**reply, "tool_calls": [{"extra_content": extra, **first}, *rest]}
    return reply


def _with_details(reply: Json) -> Json:
    """Add the placeholder signature in the form that OpenRouter passes on to Gemini."""
    match reply:
        case {"tool_calls": [{"id": id}, *_]}:
            detail = {"type": "reasoning.encrypted", "format": "google-gemini-v1", "index": 0}
            return {"reasoning_details": [{**detail, "id": id, "data": _UNSIGNED}], **reply}
    return reply


def _new_details(reply: Json) -> Json:
    return _with_details(_no_reasoning(reply))


def _renamed_limit(request: Request) -> Request:
    if limit := request.body.get("max_tokens"):
        return request.changed(max_tokens=None, max_completion_tokens=limit)
    return request


QUIRKS = [
    Quirk(r"reasoning_content.*(passed back|missing)", _in_replies(_with_reasoning)),
    Quirk(rf"reasoning.*({_REFUSED})|({_REFUSED}).*reasoning", _in_replies(_no_reasoning)),
    Quirk(r"OpenRouter reasoning details.*missing a", _in_replies(_with_details)),
    # OpenRouter's routes to Gemini reject each other's signatures.
    Quirk(r"OpenRouter reasoning details", _in_replies(_new_details), lasting=False),
    Quirk(r"missing a \W*thought_signature", with_signatures),
    Quirk(r"max_tokens.*max_completion_tokens", _renamed_limit),
    Quirk(r"tools with reasoning_effort", lambda r: r.changed(reasoning_effort="none")),
]
