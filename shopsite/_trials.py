"""Fixed tasks, run through a pattern or the plain loop, and judged from the shop's own state."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Any

import anyio
from strands.models import Model
from strands.types.content import Messages
from strands.types.exceptions import ContextWindowOverflowException
from strands.types.streaming import StreamEvent
from strands.types.tools import ToolSpec

from weir.actors import Models, Text, as_text
from weir.bus import WeirError

from ._apps import shop_bus
from ._baseline import plain_agent
from ._bill import Bill, blocks_of
from ._shop import Shop, total

BASELINE = "strands"
MAX_MODEL_CALLS = 150


@dataclass(frozen=True)
class Trial:
    task: str
    order: tuple[str, ...]
    limit_cents: int
    window_chars: int | None = None


_FOUR = "a mug, a kettle, a lamp and a notebook"
_FOUR_SKUS = ("mg-620", "kt-600", "lm-500", "nb-520")
_TEN = f"a pen, a webcam, a toaster, a bottle, an umbrella, a charger, {_FOUR}"
_TEN_SKUS = ("pn-530", "wc-350", "ts-630", "bt-710", "um-720", "ch-420", *_FOUR_SKUS)

TRIALS = {
    "short": Trial("Buy headphones under $50", ("hp-100",), 4_999),
    "long": Trial(f"Buy {_TEN} under $300", _TEN_SKUS, 29_999),
    "parallel": Trial(f"Buy {_FOUR} under $100", _FOUR_SKUS, 9_999),
    "impossible": Trial("Buy headphones under $20", (), 1_999),
    "small-window": Trial(f"Buy {_FOUR} under $100", _FOUR_SKUS, 9_999, window_chars=9_000),
}


@dataclass(frozen=True)
class Result:
    trial: str
    pattern: str
    success: bool
    duplicate_orders: int
    broken_limits: int
    model_calls: int
    context_chars: int
    peak_context_chars: int
    seconds: float
    said: str
    modelled_dollars: float


class Gauge(Model):
    """Wraps a model to measure every pattern alike. It can also narrow the context window."""

    takes_cache_marks = True

    def __init__(self, model: Model, window_chars: int | None = None) -> None:
        self.sizes: list[int] = []
        self.bill = Bill()
        self._model = model
        self._window_chars = window_chars

    def get_config(self) -> Any:
        return self._model.get_config()

    def update_config(self, **config: Any) -> None:
        self._model.update_config(**config)

    def structured_output(self, *args: Any, **kwargs: Any) -> AsyncGenerator[dict[str, Any], None]:
        return self._model.structured_output(*args, **kwargs)

    async def stream(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[StreamEvent]:
        if len(self.sizes) >= MAX_MODEL_CALLS:
            raise WeirError(f"Stopped at {MAX_MODEL_CALLS} model calls.")
        plain: Any = [
            {**m, "content": [block for block in m["content"] if "cachePoint" not in block]}
            for m in messages
        ]
        self.sizes.append(len(json.dumps(plain, default=repr)))
        if self._window_chars and self.sizes[-1] > self._window_chars:
            raise ContextWindowOverflowException("The context is over the trial's window.")
        to_the_end = not kwargs.get("dynamic_trailing_blocks")
        blocks = list(blocks_of(tool_specs or (), system_prompt, messages, mark_the_end=to_the_end))
        sent = messages if getattr(self._model, "takes_cache_marks", False) else plain
        written = 0
        async for chunk in self._model.stream(sent, tool_specs, system_prompt, **kwargs):
            written = chunk.get("metadata", {}).get("usage", {}).get("outputTokens") or written
            yield chunk
        self.bill.add(blocks, written)


async def run_trial(name: str, pattern: str, model: Model, timeout: float) -> Result:
    """Run one trial. No pin is set, so a pattern has to take the limit from the task's words."""
    trial, shop = TRIALS[name], Shop()
    gauge, ended = Gauge(model, trial.window_chars), False
    bus = None if pattern == BASELINE else shop_bus(pattern).provide(Models(gauge))
    began = time.perf_counter()
    try:
        if bus is None:
            with anyio.fail_after(timeout):
                said = str(await plain_agent(shop, gauge).invoke_async(trial.task)).strip()
        else:
            async with bus, bus.session() as session:
                shop = session.dep(Shop)
                said = as_text(await session.ask(bus.actors[0], Text(trial.task), timeout=timeout))
        ended = True
    except TimeoutError:
        said = f"No reply in {timeout:g} s."
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
    orders = [sorted(order.skus) for order in shop.orders]
    # Ordering nothing is right for an impossible task, but not if it came from a failure.
    success = orders == [sorted(trial.order)] if trial.order else ended and not orders
    return Result(
        name,
        pattern,
        success,
        max(len(orders) - 1, 0),
        sum(total(order.lines) > trial.limit_cents for order in shop.orders),
        len(gauge.sizes),
        sum(gauge.sizes),
        max(gauge.sizes, default=0),
        time.perf_counter() - began,
        said[:300],
        gauge.bill.dollars,
    )
