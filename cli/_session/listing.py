"""`weir sessions`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from weir.bus._internal import UNFINISHED, stored_file, stored_turns
from weir.bus.errors import ConfigError, NotFound
from weir.journal import Journal, SessionInfo
from weir.journal._cases import case_of, path_of

from .._app.journal import existing_journal
from .._compare.saving import add_case
from .._compare.script import variables_in
from .._output.questions import how_to_answer, moment, shown
from .._output.terminal import console, one_line, plain, print_json, table

_LEAST_END_CHARS = 8
_STYLES = {"done": "green", "failed": "red", "diverged": "red"}


async def find(journal: Journal, id: str) -> SessionInfo:
    """Find a session by its id, the end of its id as the console shows it, or a question's id."""
    with suppress(NotFound):
        return await journal.session(id)
    for session in await journal.sessions(*UNFINISHED):
        if any(question.id == id for question in session.questions):
            return session
    everyone = await journal.sessions() if len(id) >= _LEAST_END_CHARS else []
    if len(ending_so := [session for session in everyone if session.id.endswith(id)]) == 1:
        return ending_so[0]
    raise NotFound(
        f"{journal.name} has no session or pending question {id[:128]!r}. See `weir sessions`."
    )


async def show_sessions(
    where: str | None, id: str | None, statuses: Sequence[Any], limit: int, as_json: bool
) -> None:
    async with existing_journal(where) as journal:
        found = [await find(journal, id)] if id else await journal.sessions(*statuses, limit=limit)
    if as_json:
        print_json(found[0] if id else {"sessions": found})
    elif id:
        _show_one(found[0], where)
    else:
        _show_all(found, limit)


async def prune(where: str | None, days: float, as_json: bool) -> None:
    if not 0 <= days < math.inf:
        raise ConfigError(f"--prune is {days}. Use a number of days, zero or more.")
    async with existing_journal(where) as journal:
        count = await journal.prune(days * 86_400)
    if as_json:
        print_json({"pruned": count})
    else:
        console().print(f"Ended sessions deleted: {count:,}")


async def save_case(where: str | None, id: str, path: Path, as_json: bool) -> None:
    async with existing_journal(where) as journal:
        id = (await find(journal, id)).id
        if not (turns := await stored_turns(journal._store, id)):
            raise ConfigError(f"Session {id} has no turn to save. Choose another.")
        attachments = {path_of(each): each for turn in turns for each in turn.attachments}
        stored = {
            name: await stored_file(journal._store, id, attachment.id)
            for name, attachment in attachments.items()
        }
    case, files = case_of(id, turns), {name: data for name, data in stored.items() if data}
    add_case(path, case, files)
    notes = [f"The journal no longer has {name}. Put it there." for name in stored.keys() - files]
    if "evaluators" in case:
        notes.append(
            "It expects exactly the same last reply. Loosen that if the model's words vary."
        )
    else:
        notes.append(
            "It checks nothing yet, since its last turn has no good reply. Add evaluators."
        )
    if variables := variables_in(case["inputs"]):
        notes.append(f"Its secrets are left out. To run it, set {', '.join(variables)}.")
    if as_json:
        print_json({"file": str(path), "case": case, "attachments": list(files), "notes": notes})
    else:
        lines = map(one_line, [f"Added the case {id} to {path}.", *notes])
        console().print(*lines, sep="\n", soft_wrap=True)


def _show_all(sessions: Sequence[SessionInfo], limit: int) -> None:
    screen = console()
    rows = table("session", "status", "changed", "first request")
    for column in rows.columns[:3]:
        column.no_wrap = True
    for session in sessions:
        asked = f" ({len(session.questions)})" if session.questions else ""
        request = one_line(session.request.removeprefix('{"type":"Text","text":').rstrip("}"))
        request.truncate(max(screen.width - 72, 16), overflow="ellipsis")
        status = plain(session.status + asked, _STYLES.get(session.status, "yellow"))
        rows.add_row(plain(session.id), status, moment(session.updated)[:-3], request)
    screen.print(rows if sessions else "There are no such sessions.")
    if len(sessions) == limit:
        screen.print(plain(f"These are the latest {limit:,}. --limit shows more.", "dim"))


def _show_one(session: SessionInfo, where: str | None) -> None:
    screen = console()
    facts = {
        "session": session.id,
        "status": session.status,
        "begun": moment(session.created),
        "changed": moment(session.updated),
        "turns": str(session.turns),
        "request": session.request,
    }
    for name, value in (*facts.items(), *session.labels.items()):
        screen.print(plain(f"{name:9}", "dim") + one_line(value), soft_wrap=True)
    for question in session.questions:
        screen.print()
        screen.print(shown(question), how_to_answer(question, where), sep="\n", soft_wrap=True)
    if session.status in ("running", "interrupted"):
        screen.print("\nIf its process has ended, `weir resume` carries it on.")
