"""Timers for thousands of streams, at a fraction of the cost of a sleep for each token."""

import asyncio
import math
from collections.abc import Iterator

_BEAT_S = 0.002

_Player = tuple[Iterator[float], "asyncio.Future[None]"]


class Metronome:
    """All that is due within one beat shares one of the event loop's timers."""

    def __init__(self) -> None:
        self._beats: dict[int, list[_Player]] = {}

    async def play(self, steps: Iterator[float]) -> None:
        """Runs a generator to its end. It yields the loop's time at which it is to go on."""
        ended = asyncio.get_running_loop().create_future()
        self._advance(steps, ended)
        await ended

    def _advance(self, steps: Iterator[float], ended: "asyncio.Future[None]") -> None:
        try:
            beat = math.ceil(next(steps) / _BEAT_S)
        except StopIteration:
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)
        else:
            if beat not in self._beats:
                self._beats[beat] = []
                ended.get_loop().call_at(beat * _BEAT_S, self._run_beat, beat)
            self._beats[beat].append((steps, ended))

    def _run_beat(self, beat: int) -> None:
        for steps, ended in self._beats.pop(beat):
            if not ended.cancelled():
                self._advance(steps, ended)
