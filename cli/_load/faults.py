"""A simulated model that is as slow and as unreliable as a provider."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import anyio
from strands.types.exceptions import ModelThrottledException
from strands.types.streaming import StreamEvent

from weir.actors.testing import Prompt, ScriptedModel

FAULTS = ("throttle", "error", "cut", "json", "hang")


@dataclass(frozen=True)
class Trouble:
    """`jitter` is a share of the latency, either way. `faults` are shares of the calls."""

    latency: float
    jitter: float
    faults: Mapping[str, float]
    seed: int


class ServerError(Exception):
    status_code = 500


class Unreliable(ScriptedModel):
    def __init__(self, rule: Callable[[Prompt], Any], model_id: str, trouble: Trouble) -> None:
        super().__init__(then=rule, model_id=model_id, record=False)
        self.injected: Counter[str] = Counter()
        self._trouble = trouble
        self._random = Random(trouble.seed)
        self._kinds = [*trouble.faults, None]
        self._weights = [*trouble.faults.values(), max(1 - sum(trouble.faults.values()), 0)]

    async def stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[StreamEvent]:
        [fault] = self._random.choices(self._kinds, self._weights)
        if latency := self._trouble.latency:
            await anyio.sleep(latency * (1 + self._trouble.jitter * self._random.uniform(-1, 1)))
        chunks: list[Any] = [chunk async for chunk in super().stream(*args, **kwargs)]
        if fault == "json":
            deltas = (chunk.get("contentBlockDelta", {}).get("delta", {}) for chunk in chunks[::-1])
            if use := next((delta["toolUse"] for delta in deltas if "toolUse" in delta), None):
                use["input"] = use["input"][:-1]
            else:
                fault = None  # prose has no JSON to break
        if fault:
            self.injected[fault] += 1
        match fault:
            case "throttle":
                raise ModelThrottledException("Injected throttling.")
            case "error":
                raise ServerError("Injected server error.")
            case "hang":
                await anyio.sleep_forever()
            case "cut":
                del chunks[self._random.randrange(1, len(chunks)) :]
        for chunk in chunks:
            yield chunk
