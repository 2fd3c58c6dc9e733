"""Turning Weir's questions into AG-UI interrupts, and resume entries into answers."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from ag_ui import core as ag

from weir.bus import Question
from weir.bus._internal import DECISIONS
from weir.bus.lowlevel import encode

from .._commands.records import Decide
from .._commands.terms import BadBody


# Unknown fields are refused. Otherwise an approval with `editedArgs` would run the unedited call.
class Approval(msgspec.Struct, forbid_unknown_fields=True):
    approved: bool
    note: str = ""


class Settlement(msgspec.Struct, forbid_unknown_fields=True):
    happened: bool
    result: Any = None


_REASONS = {"approval": "confirmation", "question": "input_required", "doubt": "weir:doubt"}
_SCHEMAS = {
    kind: msgspec.json.schema(payload)["$defs"][payload.__name__]
    for kind, payload in (("approval", Approval), ("doubt", Settlement))
}
_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def interrupt_for(question: Question) -> ag.Interrupt:
    ends = question.expires_at and datetime.fromtimestamp(min(question.expires_at, _LAST_DATE), UTC)
    about = encode(question.input).decode() if question.input else ""
    lines = [question.subject, about, question.details, question.problem]
    return ag.Interrupt(
        id=question.id,
        reason=_REASONS[question.kind],
        message="\n".join(filter(None, lines)),
        response_schema=_SCHEMAS.get(question.kind, question.schema),
        expires_at=ends.isoformat() if ends else None,
        metadata={"weir": {"question": msgspec.to_builtins(question)}},
    )


def decision_in(entry: ag.ResumeEntry, question: Question) -> Decide | None:
    """The answer in a resume entry.

    It is `None` if the client cancels an effect in doubt, since only a person can say what
    happened.
    """
    (yes, no), payload = DECISIONS[question.kind], entry.payload
    if entry.status == "cancelled":
        return None if question.kind == "doubt" else Decide(question.id, no)
    if question.kind == "question":
        return Decide(question.id, yes, payload)
    try:
        if question.kind == "doubt":
            settled = msgspec.convert(payload, Settlement)
            return Decide(question.id, yes if settled.happened else no, settled.result)
        said = Approval(payload) if type(payload) is bool else msgspec.convert(payload, Approval)
    except msgspec.ValidationError as error:
        why = f"The payload for {question.id} does not fit its responseSchema: {str(error)[:200]}."
        raise BadBody(why, path="$.resume") from None
    return Decide(question.id, yes if said.approved else no, note=said.note)
