"""A session's spans: those that were seen here as it ran, and otherwise those of a replay."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import anyio

from weir.bus import Bus, _internal
from weir.bus._internal import SessionInfo, StoredTurn
from weir.bus.errors import NotFound
from weir.telemetry._memory import SpansInMemory
from weir.telemetry._page import turns_of
from weir.telemetry._rebuilt import Rebuilt, rebuild, turn_of
from weir.telemetry._span import Span, all_spans

_CONTENT = frozenset(
    {
        "gen_ai.input.messages",
        "gen_ai.output.messages",
        "gen_ai.system_instructions",
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.call.result",
        "gen_ai.tool.definitions",
    }
)
"""A long run's prompts repeat each other, so the page fetches them one at a time."""

_MAX_REPLAYS_KEPT = 4
_LEAST_PAUSE_S, _PAUSE_PER_SECOND = 0.5, 5


class _Replay(NamedTuple):
    version: float
    rebuilt: Rebuilt
    rests_until: float
    """A running session is not replayed again before this time, so that replays leave it the CPU.
    """


class Traces:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._memory = bus, SpansInMemory()
        self._listening = False
        self._replays: dict[str, _Replay] = {}
        self._replaying = anyio.Lock()

    def watch(self, id: str) -> None:
        """Keep the spans that the session makes here from now on."""
        if not self._listening:
            self._listening = True
            _internal.listen_to_spans(self._bus, self._memory, self._memory.own_provider)
        self._memory.watch(id)

    def forget(self, id: str) -> None:
        self._memory.forget(id)
        self._replays.pop(id, None)

    async def of(self, info: SessionInfo, turns: Sequence[StoredTurn], first: int) -> Any:
        """The data that the trace views draw, from the turn `first` on."""
        self.watch(info.id)
        seen: dict[int, list[Span]] = {}
        for root in self._seen(info):
            seen.setdefault(turn_of(root), []).append(root)
        wanted = [turn for turn in turns if turn.number >= first]
        missing = {t.number for t in wanted if not _is_whole(seen.get(t.number, ()), t)}
        roots = [r for t in wanted if t.number not in missing for r in seen[t.number]]
        notice = None
        if missing:
            rebuilt, notice = await self._rebuilt(info, turns, patient=info.status == "running")
            roots += (root for root in rebuilt if turn_of(root) in missing)
        return {"turns": turns_of(list(map(_without_content, roots))), "notice": notice}

    async def content(self, info: SessionInfo, turns: Sequence[StoredTurn], path: str) -> Any:
        """A call's content, from its span if this process recorded one, or else from a replay."""
        if found := _content_at(self._seen(info), path):
            return found
        roots, notice = await self._rebuilt(info, turns, patient=False)
        if found := _content_at(roots, path):
            return found | {"weir.rebuilt": True}
        why = notice or "A replay does not enter a tool or a step, or go past what is recorded."
        raise NotFound(f"This call cannot be rebuilt. {why} To keep prompts, record them.")

    def _seen(self, info: SessionInfo) -> list[Span]:
        """The spans recorded here, except those of an earlier, pruned session with the same id."""
        return [root for root in self._memory.roots(info.id) if root.start / 1e9 >= info.created]

    async def _rebuilt(
        self, info: SessionInfo, turns: Sequence[StoredTurn], *, patient: bool
    ) -> Rebuilt:
        async with self._replaying:  # one at a time, since they run beside the app's own work
            kept, began = self._replays.pop(info.id, None), anyio.current_time()
            if not (
                kept and (kept.version == info.updated or (patient and began < kept.rests_until))
            ):
                rebuilt = await rebuild(self._bus, info.id, turns)
                pause = max((anyio.current_time() - began) * _PAUSE_PER_SECOND, _LEAST_PAUSE_S)
                kept = _Replay(info.updated, rebuilt, anyio.current_time() + pause)
            self._replays[info.id] = kept
            if len(self._replays) > _MAX_REPLAYS_KEPT:
                del self._replays[next(iter(self._replays))]
            return kept.rebuilt


def _is_whole(roots: Sequence[Span], turn: StoredTurn) -> bool:
    """Whether this process recorded a span for every step of the turn that the journal has."""
    skipped = {"weir.replayed", "weir.parked"}
    ran = {s.text("weir.path") for s in all_spans(roots) if not skipped & s.attributes.keys()}
    top = f"{turn.number}/{turn.actor}"
    needed = {path for path, timing in turn.timings.items() if timing.end}
    needed |= {top} if turn.status in ("done", "failed") else set()
    began_here = bool(roots) and all(root.text("weir.path") == top for root in roots)
    return bool(began_here and turn.began_at and needed <= ran)


def _without_content(span: Span) -> Span:
    facts = {key: value for key, value in span.attributes.items() if key not in _CONTENT}
    if "weir.inherited" in facts:  # its content comes from the parent, while that is there
        facts.pop("weir.changed", None)
    return replace(span, attributes=facts, children=list(map(_without_content, span.children)))


def _content_at(roots: Sequence[Span], path: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for span in (span for span in all_spans(roots) if span.text("weir.path") == path):
        found |= {k: v for k, v in span.attributes.items() if k in _CONTENT or k == "weir.changed"}
    return found
