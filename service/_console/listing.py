"""Listing and searching the journal's sessions, except those that another app's service serves."""

from collections.abc import Iterator
from typing import Any, get_args

import msgspec

from weir.bus import SchemaViolation
from weir.bus._internal import SessionInfo, SessionStatus
from weir.journal import Journal

from .._history import Page, check_paging

_CURSOR = r"[0-9]{1,12}\.[0-9]{1,20}-[!-~]{1,128}"
_BATCH = 2_000
# After this many batches a page is returned short, with a cursor from which to go on.
_MAX_BATCHES = 25
_MAX_QUERY_CHARS = 200


def is_shown(info: SessionInfo, app: str) -> bool:
    return info.labels.get("service", app) == app


def status_of(info: SessionInfo) -> SessionStatus:
    return "failed" if info.status == "done" and info.gave_up else info.status


async def sessions(
    journal: Journal, app: str, status: str, query: str, cursor: str | None = None, limit: int = 50
) -> Page[dict[str, Any]]:
    """A page of the sessions that contain every word of the query. The last to change is first."""
    check_paging(cursor, _CURSOR, limit)
    if status not in ("", *(known := get_args(SessionStatus))):
        raise SchemaViolation(f"There is no status {status[:40]!r}. Use: {', '.join(known)}.")
    if len(query) > _MAX_QUERY_CHARS:
        raise SchemaViolation(f"A search has up to {_MAX_QUERY_CHARS} characters. Shorten it.")
    time, _, id = (cursor or "").partition("-")
    before, words = (float(time), id) if cursor else None, query.casefold().split()
    stored = ["failed", "done"] if status == "failed" else [status] * bool(status)
    page, size = Page[dict[str, Any]]([]), _BATCH if words else limit + 1
    for _ in range(_MAX_BATCHES):
        rows = await journal._store.page("", before, size, stored)
        for updated, info in rows:
            if status in ("", status_of(info)) and is_shown(info, app) and _holds(info, words):
                if len(page.items) == limit:
                    return page
                page.items.append(_summary(info))
            before, page.next = (updated, info.id), f"{updated!r}-{info.id}"
        if len(rows) < size:
            return Page(page.items)
        size = _BATCH
    return page


def _holds(info: SessionInfo, words: list[str]) -> bool:
    text = "\n".join(_texts(info)).casefold() if words else ""
    return all(word in text for word in words)


def _texts(info: SessionInfo) -> Iterator[str]:
    yield from (info.id, info.request.replace('\\"', '"'), *info.labels.values())
    for question in info.questions:
        yield from (question.id, question.subject, question.details)
        yield msgspec.json.encode(question.input).decode()


def _summary(info: SessionInfo) -> dict[str, Any]:
    counted = {"questions": len(info.questions), "parent": info.labels.get("fork_of")}
    return msgspec.structs.asdict(info) | counted | {"status": status_of(info)}
