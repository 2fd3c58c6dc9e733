"""A simulated model in this process that is as slow and as unreliable as a provider."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
from strands.types.exceptions import ModelThrottledException
from strands.types.streaming import StreamEvent

from weir.actors.testing import Prompt, ScriptedModel

from .._wire import Dice, Profile


class ServerError(Exception):
    status_code = 500


class Unreliable(ScriptedModel):
    def __init__(self, rule: Callable[[Prompt], Any], model_id: str, profile: Profile) -> None:
        super().__init__(then=rule, model_id=model_id, record=False)
        self.injected: Counter[str] = Counter()
        self._dice = Dice(profile)

    async def stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[StreamEvent]:
        fault = self._dice.fault()
        if latency := self._dice.latency():
            await anyio.sleep(latency)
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
                del chunks[self._dice.random.randrange(1, len(chunks)) :]
        for chunk in chunks:
            yield chunk
