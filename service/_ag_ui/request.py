"""What a client's `RunAgentInput` asks for, and which parts of it are not used."""

import binascii
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from ag_ui import core as ag

from weir.bus import CapExceeded, File

from .._commands.terms import BadBody

MAX_ID_CHARS = 255
# Counting commas is a cheap bound on a body's values, for each of which pydantic may build an
# error.
_MAX_COMMAS = 100_000
_UNUSED = ("tools", "context", "state", "forwarded_props", "parent_run_id")


@dataclass(frozen=True)
class Said:
    """A user's message. `skipped` has a sentence for each of its parts that cannot be used."""

    id: str
    text: str
    files: list[File] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def parse(body: msgspec.Raw) -> ag.RunAgentInput:
    if bytes(body).count(b",") > _MAX_COMMAS:
        raise CapExceeded(f"The body has over {_MAX_COMMAS:,} values. Send only the last message.")
    try:
        given = ag.RunAgentInput.model_validate(msgspec.json.decode(body))
    except (ValueError, RecursionError) as error:
        faults = error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": str(error)}]
        steps = (f"[{at}]" if isinstance(at, int) else f".{at}" for at in faults[0]["loc"])
        why, path = faults[0]["msg"][:300], "$" + "".join(steps)[:300]
        raise BadBody(f"The body is not a valid RunAgentInput: {why}.", path=path) from None
    ids = {"$.threadId": given.thread_id, "$.runId": given.run_id}
    ids |= {f"$.messages[{len(given.messages) - 1}].id": last.id for last in given.messages[-1:]}
    for path, id in ids.items():
        if not 0 < len(id) <= MAX_ID_CHARS:
            raise BadBody(f"An id has 1 to {MAX_ID_CHARS} characters.", path=path)
    return given


def last_said(given: ag.RunAgentInput, media_types: Collection[str]) -> Said | None:
    """The last message, if it is the user's. Unusable parts are skipped, as AG-UI asks."""
    if not (given.messages and isinstance(last := given.messages[-1], ag.UserMessage)):
        return None
    if isinstance(last.content, str):
        return Said(last.id, last.content)
    said = Said(last.id, "\n".join(p.text for p in last.content if isinstance(p, ag.TextPart)))
    for number, part in enumerate(last.content, 1):
        if isinstance(part, ag.TextPart):
            continue
        if not isinstance(part.source, ag.DataSource):
            said.skipped.append(f"Part {number} of the message was not fetched. Send its bytes.")
        elif (file := File(_decoded(part.source), _name(part.metadata))).media_type in media_types:
            said.files.append(file)
        else:
            allowed = ", ".join(media_types) or "none"
            said.skipped.append(
                f"Part {number} of the message was left out. Types taken: {allowed}."
            )
    return said


def unused(given: ag.RunAgentInput) -> Iterator[str]:
    """A sentence for each thing in the input that is ignored, though a client may rely on it."""
    fields = ag.RunAgentInput.model_fields
    names = [fields[name].alias or name for name in _UNUSED if getattr(given, name)]
    if names := [*names, *(name[:40] for name in list(given.model_extra or ())[:10])]:
        yield f"The agent is not given the client's {', '.join(names)}."
    if given.protocol_version not in (None, ag.PROTOCOL_VERSION):
        yield f"This server speaks version {ag.PROTOCOL_VERSION} of the protocol, and no other."


def _decoded(source: ag.DataSource) -> bytes:
    try:
        return binascii.a2b_base64(source.value, strict_mode=True)
    except ValueError:
        why = "A part's data is not base64. Send it padded, with no line breaks or `data:` prefix."
        raise BadBody(why, path="$.messages") from None


def _name(metadata: Any) -> str:
    """A file's name. The protocol has no field for it, so this reads the keys of front ends."""
    name = isinstance(metadata, dict) and (metadata.get("filename") or metadata.get("name"))
    return name if isinstance(name, str) else ""
