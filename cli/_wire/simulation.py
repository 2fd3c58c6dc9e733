"""The server that plays a simulated model, which knows only what each request holds."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import Any

from weir.actors.testing import Call, Prompt

from .answers import CHARS_PER_TOKEN, Fails, Says, Usage, arguments_of, require
from .dialect import Dialect, Request, encode
from .profile import Dice, Profile
from .quota import Quota
from .server import Connection, Server

FIGURES_PATH = "/figures"
_FILLER = (" and", " the", " old", " dam", " let", " its", " ebb", " run")  # a token each


@dataclass
class Figures:
    """What the server has done since it was last asked."""

    cpu_s: float = 0.0
    requests: int = 0
    status_429: int = 0
    streams: int = 0
    peak_streams: int = 0
    late_s: float = 0.0
    """The sum, over the streams, of how far each fell behind its pace."""
    faults: dict[str, int] = field(default_factory=Counter)


class Simulation(Server):
    def __init__(self, rule: Callable[[Prompt], Any], profile: Profile) -> None:
        super().__init__()
        self._rule, self._profile = rule, profile
        self._dice, self._quota = Dice(profile), Quota(profile.rate_limits)
        self._figures, self._cpu_s, self._streaming = Figures(), time.process_time(), 0

    async def answer(self, request: Request, connection: Connection) -> None:
        if request.path == FIGURES_PATH:
            connection.send(self._take_figures())
        elif request.path.endswith("/api/show"):  # Ollama's client asks before it sends an image
            connection.send({"capabilities": ["completion", "tools", "vision"]})
        else:
            dialect = self.dialect_of(request)
            self._figures.requests += 1
            try:
                await self._play(dialect, request, connection)
            except Fails as failure:
                self._figures.status_429 += failure.status == 429
                code = failure.code or dialect.error_codes.get(failure.status)
                connection.refuse(dialect, replace(failure, code=code))

    async def _play(self, dialect: Dialect, request: Request, connection: Connection) -> None:
        says = self._decide(dialect, request)
        self._quota.take(requests=1, tokens=says.usage.total)
        fault, delay = self._dice.fault(), self._dice.latency()
        if fault == "json" and not says.calls:
            fault = None  # prose has no JSON to break
        if fault:
            self._figures.faults[fault] += 1
        match fault:
            case "throttle":
                raise Fails(429, "Injected throttling.")
            case "error":
                await asyncio.sleep(delay)
                raise Fails(500, "Injected server error.")
            case "hang":
                await connection.hang()
                return
            case "json":
                last = says.calls[-1]
                broken = Call(last.tool, arguments_of(last)[:-1])
                says.move = [broken if part is last else part for part in says.parts]
            case "cut":
                says.stop = "dropped"
        self._streaming += 1
        self._figures.peak_streams = max(self._figures.peak_streams, self._streaming)
        try:
            frames, rate = dialect.says(says, request.body), self._profile.token_rate
            await connection.stream(
                dialect, frames, delay=delay, token_rate=rate, dropped=not says.whole
            )
        finally:
            self._streaming -= 1
        self._figures.streams += 1
        self._figures.late_s += connection.late_s

    def _decide(self, dialect: Dialect, request: Request) -> Says:
        try:
            dialect.check(request)
            prompt = dialect.prompt(request.body)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Fails(400, f"The request is not of this API's shape: {error!r}") from None
        require(dialect.streams(request.body), "The simulated model only streams. Set `stream`.")
        try:
            move = self._rule(prompt)
        except Exception as error:
            raise Fails(400, f"The simulated model cannot follow this prompt: {error!r}") from None
        parts = _padded([move] if isinstance(move, str | Call) else move, self._profile)
        read = prompt.context_chars + len(prompt.instructions) + len(encode(prompt.tools))
        return Says(parts, usage=Usage(read // CHARS_PER_TOKEN, sum(map(_tokens, parts))))

    def _take_figures(self) -> Figures:
        figures, self._figures, now = self._figures, Figures(), time.process_time()
        figures.cpu_s, self._cpu_s = now - self._cpu_s, now
        return figures


def _text(part: str | Call) -> str:
    return part if isinstance(part, str) else arguments_of(part)


def _tokens(part: str | Call) -> int:
    return math.ceil(len(_text(part)) / CHARS_PER_TOKEN)


def _padded(parts: Sequence[str | Call], profile: Profile) -> list[str | Call]:
    """Pad an answer to the profile's length, without changing its meaning.

    Prose gains words, and JSON gains spaces. A single word may be a router's label, so it is left
    alone.
    """
    *first, last = parts
    lacking, text = (profile.reply_tokens or 0) - sum(map(_tokens, parts)), _text(last)
    if lacking > 0 and isinstance(last, Call):
        last = Call(last.tool, text[:-1] + " " * lacking * CHARS_PER_TOKEN + text[-1])
    elif lacking > 0 and " " in text:
        last = text + "".join(islice(cycle(_FILLER), lacking))
    return [*first, last]
