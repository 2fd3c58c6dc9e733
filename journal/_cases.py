"""A stored session as a case for `weir compare`, in plain data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from weir.bus import Attachment
from weir.bus._internal import MASK, StoredTurn

_WORDS = {"Text": "text", "GiveUp": "reason", "Outcome": "summary"}
"""The replies that a case checks by their words, and the field that holds them."""


def case_of(id: str, turns: Sequence[StoredTurn]) -> dict[str, Any]:
    """The session's messages, expecting its last reply.

    If the last turn did not succeed, the case has no check, and so fails until it is given one.
    An attachment is named by `path_of`, and whoever saves the case writes its bytes there.
    """
    messages: list[dict[str, Any]] = []
    pins: Mapping[str, Any] = {}
    for turn in turns:
        changed = {name: value for name, value in turn.pins.items() if pins.get(name) != value}
        lifted = {name: None for name in pins if name not in turn.pins}
        optional = {
            "pins": changed | lifted,
            "attachments": [path_of(attachment) for attachment in turn.attachments],
            "answers": list(_answers(turn)),
            "may_give_up": turn is not turns[-1] and turn.status == "failed" and not turn.error,
        }
        is_text = _tag_of(turn.request) == "Text" and turn.request.keys() == {"type", "text"}
        message = {
            "actor": turn.actor,
            "request": turn.request["text"] if is_text else turn.request,
        }
        messages.append(message | {key: value for key, value in optional.items() if value})
        pins = turn.pins
    case: dict[str, Any] = {"name": id, "inputs": messages}
    reply = turns[-1].reply if turns and turns[-1].status == "done" else None
    if reply is not None:
        case |= {"expected_output": output_of(reply), "evaluators": ["EqualsExpected"]}
    return case


def output_of(reply: Any) -> Any:
    """What evaluators see of a reply in plain data: its words if it has some, or else all of it."""
    field = _WORDS.get(_tag_of(reply))
    return reply[field] if field and isinstance(reply.get(field), str) else reply


def path_of(attachment: Attachment) -> str:
    """An attachment's path, relative to the folder of the cases file.

    The digest in it keeps apart two files that have the same name.
    """
    # Models are told the name, so it loses only what a file system could refuse or misread.
    name = re.sub(r'[<>:"/\\|?*]', "_", attachment.name).rstrip(". ") or "file"
    return f"attachments/{attachment.sha256[:12]}/{name}"


def _tag_of(message: Any) -> str:
    return str(message.get("type")) if isinstance(message, dict) else ""


def _answers(turn: StoredTurn) -> Iterator[object]:
    """The turn's answers. If a question was asked again, only its last answer is kept."""
    latest = {
        each.question.id: each
        for each in turn.answers
        if each.question.kind != "doubt" and not each.answer.withdrawn
    }
    for number, each in enumerate(latest.values(), 1):
        question, answer = each.question, each.answer
        if not answer.granted:
            yield {"deny": question.subject} | ({"note": answer.note} if answer.note else {})
        elif question.kind == "approval":
            yield {"approve": question.subject}
        else:
            value = msgspec.json.decode(answer.value)
            if question.secret or value == MASK:
                value = f"<secret:answer_{turn.number}_{number}>"
            # A model may word its question differently next time, so it is named only if need be.
            yield {"answer": value} | ({"to": question.subject} if len(latest) > 1 else {})
