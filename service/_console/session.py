"""One session as the page shows it."""

from typing import Any

import msgspec

from weir.bus._internal import Answered, SessionInfo, StoredSession, StoredTurn

from .._commands.records import events_note, problem_of
from .._commands.snapshot import Snapshot
from .listing import status_of

_MAX_DRAFT_BATCHES = 400


class _Event(msgspec.Struct):
    event: str
    text: Any = ""
    to_user: Any = False


async def shown(
    info: SessionInfo, stored: StoredSession, served: Snapshot | None, *, own: bool
) -> dict[str, Any]:
    """The session as JSON for the page. `served` is its snapshot, if the service runs it."""
    queued = len(served.unread) if served else 0
    drafting = served and info.status == "running"
    return {
        **msgspec.structs.asdict(info),
        "status": status_of(info),
        "version": f"{info.updated!r} {queued}",
        "pins": stored.pins,
        "spent": stored.spent,
        "can_send": served is not None,
        "own": own,
        "fork": _fork(info, stored),
        "queued": 0 if served and served.stall else queued,
        "problem": _problem(served) if served else None,
        "questions": [q for q in info.questions if not served or q.id not in served.answered],
        "turns": [_turn(turn, stored) for turn in stored.turns],
        "draft": await _draft(served) if served and drafting else "",
    }


def _fork(info: SessionInfo, stored: StoredSession) -> dict[str, Any] | None:
    if not (lineage := stored.lineage):
        return None
    changed = {"pins": lineage.pins, "request_changed": lineage.request_changed}
    return {**msgspec.structs.asdict(lineage.fork), **changed, "by": info.labels.get("by", "")}


def _problem(served: Snapshot) -> str | None:
    """The error of a stalled message, or of one that was refused and so never became a turn."""
    state = served.state(served.latest)
    refused = all(entry.message != state.message for entry in served.view.open.values())
    return state.error.message if state.error and (refused or state.status == "stalled") else None


def _turn(turn: StoredTurn, stored: StoredSession) -> dict[str, Any]:
    return {
        "number": turn.number,
        "actor": turn.actor,
        "request": turn.request,
        "attachments": turn.attachments,
        "status": turn.status,
        "reply": turn.reply,
        "error": problem_of(turn.error) if turn.error else None,
        "began_at": turn.began_at,
        "inherited": bool(stored.lineage and turn.number in stored.lineage.copied),
        "answers": list(map(_answer, turn.answers)),
    }


def _answer(answered: Answered) -> dict[str, Any]:
    question, answer = answered.question, answered.answer
    said = {"value": answer.value, "note": answer.note, "by": answer.by}
    return {"question": question, "decision": answered.decision, **said, "at": answered.at}


async def _draft(served: Snapshot) -> str:
    """The reply so far: the user's tokens since the last retraction or the end of the last turn."""
    last = served.view.batches
    names = [events_note(n) for n in range(last, max(last - _MAX_DRAFT_BATCHES, 0), -1)]
    batches, pieces = await served.notes.get(dict.fromkeys(names, list[_Event])), list[str]()
    for event in (event for name in names for event in reversed(batches.get(name, ()))):
        if event.event in ("Retracted", "TurnEnded"):
            break
        if event.event == "Token" and event.to_user is True:
            pieces.append(str(event.text))
    return "".join(reversed(pieces))
