"""Which model plays which role, what it costs, and how hard it may be pressed."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, field

import anyio
from strands.models import Model

from weir.bus import ConfigError, Context, Overloaded, Resource

from ._bare_model import Uncalled
from ._limits import require_positive
from ._prices import ListPrice, Price, list_price, provider_name


class Throttle:
    """A provider's limits, kept across every session and model that shares this object.

    Calls are spaced evenly, and a `Retry-After` from the provider holds all of them back.
    """

    def __init__(
        self,
        *,
        concurrency: int | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        max_waiting: int = 10_000,
    ) -> None:
        require_positive("max_waiting", max_waiting)
        if concurrency is not None:
            require_positive("concurrency", concurrency)
        for rate in (requests_per_minute, tokens_per_minute):
            if rate is not None:
                require_positive("A rate per minute", rate, whole=False)
        self._slots = asyncio.Semaphore(concurrency) if concurrency else None
        self._request_gap = 60 / requests_per_minute if requests_per_minute else 0.0
        self._token_gap = 60 / tokens_per_minute if tokens_per_minute else 0.0
        self._max_waiting = max_waiting
        self._max_inside = max_waiting + (concurrency or 0)
        self._inside = 0
        self._line = asyncio.Lock()
        self._next_start = 0.0

    @asynccontextmanager
    async def _admit(self, tokens: int) -> AsyncIterator[None]:
        if self._inside >= self._max_inside:
            raise Overloaded(
                f"The provider's throttle has max_waiting={self._max_waiting} calls in line. "
                "Try again later, or open fewer sessions."
            )
        self._inside += 1
        try:
            async with self._slots or nullcontext():
                async with self._line:
                    while (wait := self._next_start - anyio.current_time()) > 0:
                        await anyio.sleep(wait)
                    self._pause(max(self._request_gap, tokens * self._token_gap))
                yield
        finally:
            self._inside -= 1

    def _pause(self, seconds: float) -> None:
        self._next_start = max(self._next_start, anyio.current_time() + seconds)


@dataclass(frozen=True)
class Models:
    """The models of a bus: `bus.provide(Models(model))`.

    An agent gets the model in `roles` under its name, the last part of its name (`planner` for
    `shop.planner`), the rest of its name, or its `role`. Else it gets `default`, then its own, and
    last `fallback`. `prices` are by
    model id, and replace the list prices. `throttle` is one for all models, or one for each.
    `timeout` shortens every agent's `model_timeout`.
    """

    default: Model | None = None
    _: KW_ONLY
    roles: Mapping[str, Model] = field(default_factory=dict)
    fallback: Model | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    throttle: Throttle | Mapping[Model, Throttle] | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None:
            require_positive("timeout", self.timeout, whole=False)
        for model in (*self.roles.values(), self.default, self.fallback):
            if model is not None:
                require_model(model)


@dataclass(frozen=True)
class Casting:
    """The model that plays one agent, with its terms."""

    model: Model
    name: str
    provider: str
    price: Price | ListPrice | None
    throttle: Throttle | None
    timeout: float


async def cast_model(
    ctx: Context, own: Model | Resource[Model] | None, role: str | None
) -> Casting:
    if ctx.offline:  # a replay needs no provider, and so no key
        return Casting(Uncalled(), "(recorded)", "weir", None, None, math.inf)
    try:
        models = ctx.dep(Models)
    except ConfigError:
        models = Models()
    pattern, _, part = ctx.actor.rpartition(".")
    cast = filter(None, map(models.roles.get, (ctx.actor, part, pattern, role or "")))
    chosen = next(cast, None) or models.default or own or models.fallback
    model = await ctx.use(chosen) if isinstance(chosen, Resource) else chosen
    if model is None:
        raise ConfigError(
            f"{ctx.actor} has no model. Pass model=... to it, call bus.provide(Models(model)), "
            "or give --model on the command line."
        )
    config = model.get_config()
    model_id = config.get("model_id") if isinstance(config, Mapping) else None
    name = str(model_id or type(model).__name__)
    throttle = models.throttle
    if isinstance(throttle, Mapping):
        throttle = throttle.get(model)
    price = models.prices.get(name) or await list_price(model, name)
    return Casting(model, name, provider_name(model), price, throttle, models.timeout or math.inf)


def require_model(model: object) -> None:
    # Strands reads None and any string as a request for Bedrock, and looks up credentials.
    if not isinstance(model, Model):
        raise ConfigError(
            f"{model!r} is not a Strands Model. Pass an instance, such as the one from "
            "`async with open_model('openai:NAME') as model`."
        )
