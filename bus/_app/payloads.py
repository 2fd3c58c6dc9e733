"""An actor's requests and replies as a client of the service sees them."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from .._messages.foreign import encode
from .._messages.masking import MASK
from .._messages.schema import Schema
from .._messages.secrets import Secrets
from .actor import Actor

_schema_of: Callable[[Any], Schema[Any]] = lru_cache(maxsize=64)(Schema[Any])


def reply_schema(actor: Actor[Any, Any]) -> dict[str, Any]:
    """The JSON Schema of what a client gets, which has the pinned fields too."""
    return Schema(actor.boundary.reply)._describe(with_pins=True)


def typed_reply(actor: Actor[Any, Any], plain: object) -> object:
    """Decode a stored reply as its type. It stays plain data if the type has changed since."""
    try:
        return _schema_of(actor.boundary.reply)._decode(msgspec.Raw(encode(plain)))
    except msgspec.ValidationError:
        return plain


def hidden_request(actor: Actor[Any, Any], request: msgspec.Raw, secrets: Secrets) -> object:
    """Return a request as plain data, with placeholders for its secrets.

    That includes secrets which the session does not know yet, because the request has not crossed.
    """
    schema, boxed = _schema_of(actor.boundary.request), [msgspec.json.decode(request)]
    for site in schema._part_for(request)._plan.sites(boxed):
        if "secret" in site.marks and isinstance(site.value, str) and site.value:
            secret = MASK
            with suppress(ValueError):  # the session has all the secrets that it can hold
                secret = secrets.admit(site.field.name if site.field else "value", site.value)
            site.put(secret)
    return secrets.redact(boxed[0])
