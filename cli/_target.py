"""What a command runs: the shop or the user's app, on which model, with which request."""

import importlib
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    redirect_stdout,
)
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import inspect as types
from strands.models import Model

from weir.actors import (
    Models,
    Price,
    Prompt,
    ScriptedModel,
    budget,
    load_agent,
    open_model,
    stand_in,
)
from weir.bus import Actor, Bus, BusLimits, ConfigError, Schema, Session
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus, simulated_shopper

from ._journal import labels_of
from ._options import AppOptions
from ._record import Record

SHOP_TASK = "Buy headphones under $50"
SIMULATED = {"sim": "simulated-shopper", "stand-in": "simulated-stand-in"}
"""Each simulated model's name for --model, and its id."""


@dataclass(frozen=True)
class Target:
    bus: Bus
    is_shop: bool
    model: str | None
    base_url: str | None
    price: Price | None
    pins: Mapping[str, str]
    budget: Mapping[str, float]
    timeout: float | None
    files_keep_models: bool
    """Whether `model` is only for the agent files that name none."""
    model_timeout: float | None = None
    simulation: Model | None = None
    """To use in place of the plain simulated model."""
    labels: Mapping[str, str] | None = None

    @classmethod
    def choose(
        cls, options: AppOptions, limits: BusLimits | None = None, journal: Journal | None = None
    ) -> Self:
        """`limits` are for a bus that is built here. An app that brings its own keeps them."""
        pattern, app, model = options.pattern, options.app, options.model
        if pattern is not None and app is not None:
            raise ConfigError("--pattern picks one of the shop's apps. Leave it out with --app.")
        check_model(model, options.base_url)
        terms = (_price(options.price), parse_pins(options.pins), _budget(options.budget))
        if options.browser and app is not None:
            raise ConfigError("--browser is for the shop. Give your own app a WebBrowser.")
        if options.shop and app is not None:
            raise ConfigError("--shop is for the shop. Leave it out with --app.")
        if app is None:
            pattern = "planner" if pattern is None else pattern
            bus = shop_bus(pattern, browser=options.browser, limits=limits, file=options.shop)
            model = "sim" if model is None else model
        elif _is_agent_file(app):
            bus = Bus(load_agent(app), limits=limits)
        else:
            bus = _import_app(app, limits)
        keep = _is_agent_file(app or "") and model not in SIMULATED
        if options.price is not None and model is None:
            raise ConfigError("--price is that of --model. Give both, or neither.")
        if journal:
            bus.with_journal(journal)
        labels = labels_of(replace(options, pattern=pattern, model=model))
        return cls(
            bus, app is None, model, options.base_url, *terms, options.timeout, keep, labels=labels
        )

    @property
    def actor(self) -> Actor[Any, Any]:
        return self.bus.actors[0]

    @property
    def model_label(self) -> str | None:
        return self.model and label_of(self.model)

    @property
    def is_local(self) -> bool:
        """Whether the model is on this machine, where calls cost nothing."""
        provider = (self.model or "").partition(":")[0]
        if self.base_url is None:
            return provider == "ollama"
        return provider in ("ollama", "compat") and is_on_this_machine(self.base_url)

    def require_max_sessions(self, asked: int | None) -> None:
        if asked not in (None, self.bus.limits.max_sessions):
            raise ConfigError("This app brings its own Bus. Set max_sessions in its BusLimits.")

    def takes_field(self, name: str) -> bool:
        return any(field.encode_name == name for field in self._request_fields)

    @cached_property
    def _request_fields(self) -> tuple[types.Field, ...]:
        info = types.type_info(self.actor.boundary.request)
        return info.fields if isinstance(info, types.StructType) else ()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Bus]:
        async with self.with_models(), self.bus:
            yield self.bus

    @asynccontextmanager
    async def with_models(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self.model is not None:
                named = open_named_model(self.model, self.base_url)
                self._use(self.simulation or await stack.enter_async_context(named))
            yield

    def _use(self, model: Model) -> None:
        prices = {str(dict(model.get_config())["model_id"]): self.price} if self.price else {}
        models = Models(model, prices=prices, timeout=self.model_timeout)
        if self.files_keep_models:
            models = replace(models, default=None, fallback=model)
        self.bus.provide(models, override=True)

    def session(self) -> Session:
        return self.bus.session(pins=self.pins, budget=self.budget, labels=self.labels)

    def new_record(self, session: Session) -> Record:
        return Record(session.id, self.model, self.model in SIMULATED, kept=bool(self.bus.journal))

    def note_orders(self, session: Session, record: Record) -> None:
        if self.is_shop:
            orders = session.dep(Shop).orders
            record.orders = [order.skus for order in orders]
            record.order_lines = [f"{order.number}: {order}" for order in orders]

    def request(self, task: str | None) -> object:
        """Text fills a request that needs one text field. Any other request is given as JSON."""
        if task is None and self.is_shop:
            task = SHOP_TASK
        if task is None or not task.strip():
            raise ConfigError("There is no task. Give one in quotes, as in 'Do this'.")
        try:
            data = task.encode()
        except UnicodeEncodeError:
            raise ConfigError("The task is not valid UTF-8. Check the terminal's locale.") from None
        fields = self._request_fields
        needed = [f for f in fields if f.required] or list(fields[:1])
        is_json = task.lstrip().startswith("{")
        if len(needed) == 1 and _takes_text(needed[0].type) and (len(fields) == 1 or not is_json):
            return msgspec.Raw(msgspec.json.encode({needed[0].encode_name: task}))
        if not is_json and task.strip() != "null":
            shape = ", ".join(f'"{field.encode_name}": …' for field in needed)
            name = Schema(self.actor.boundary.request).name
            hint = f": '{{{shape}}}'" if fields else ", with its tag, or null for None"
            raise ConfigError(f"{self.actor.name} takes {name}. Give JSON{hint}.")
        return msgspec.Raw(data)


def is_on_this_machine(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def check_model(model: str | None, base_url: str | None) -> None:
    if base_url is not None and model in (None, *SIMULATED):
        raise ConfigError("--base-url needs a model to go with it, such as --model compat:NAME.")


def open_named_model(spec: str, base_url: str | None) -> AbstractAsyncContextManager[Model]:
    if spec not in SIMULATED:
        return open_model(spec, base_url=base_url)
    return nullcontext(ScriptedModel(then=rule_of(spec), model_id=SIMULATED[spec], record=False))


def rule_of(spec: str) -> Callable[[Prompt], Any]:
    return simulated_shopper if spec == "sim" else stand_in


def label_of(spec: str) -> str:
    return f"{spec} (simulated: fixed rules, not an LLM)" if spec in SIMULATED else spec


def parse_pins(options: list[str] | None) -> dict[str, str]:
    """Values stay text, and the bus converts each to its declared type."""
    return parse_pairs("--pin", options, "max_price=50")


def parse_pairs(flag: str, options: list[str] | None, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options or ():
        name, equals, value = map(str.strip, option.partition("="))
        if not (name and equals and value):
            raise ConfigError(f"{flag} {option!r} is not NAME=VALUE. Try {flag} {example}.")
        if pairs.setdefault(name, value) != value:
            raise ConfigError(f"{flag} gives {name} two values. Keep one.")
    return pairs


def _budget(options: list[str] | None) -> dict[str, float]:
    pairs = parse_pairs("--budget", options, "dollars=0.50")
    try:
        return budget(**{name: float(text) for name, text in pairs.items()})  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ConfigError(
            "--budget takes a number of dollars, tokens or model_calls, as in dollars=0.50."
        ) from None


def _price(option: str | None) -> Price | None:
    try:
        return None if option is None else Price(*map(float, option.split(",")))
    except (TypeError, ValueError):
        raise ConfigError(
            f"--price {option!r} is not IN,OUT or IN,OUT,CACHE_READ,CACHE_WRITE. Try --price 3,15."
        ) from None


def _is_agent_file(app: str) -> bool:
    return app.lower().endswith((".md", ".markdown"))


def _takes_text(info: types.Type) -> bool:
    if isinstance(info, types.UnionType):
        return any(map(_takes_text, info.types))
    return (
        _takes_text(info.type)
        if isinstance(info, types.Metadata)
        else isinstance(info, types.StrType)
    )


def _import_app(spec: str, limits: BusLimits | None) -> Bus:
    module_name, _, attribute = spec.rpartition(":")
    if not (module_name and attribute):
        raise ConfigError(
            f"--app {spec!r} is not MODULE:NAME or a .md file. Try --app myapp:planner."
        )
    if module_name.endswith(".py") or os.sep in module_name:
        dotted = os.path.normpath(module_name.removesuffix(".py")).replace(os.sep, ".")
        raise ConfigError(f"--app takes a module, not a path. Try --app {dotted}:{attribute}.")
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"--app cannot import {module_name}: {type(error).__name__}: {error}. "
            f"Check that `python -c 'import {module_name}'` works in this directory."
        ) from None
    try:
        found = attrgetter(attribute)(module)
    except AttributeError:
        apps = [name for name, value in vars(module).items() if isinstance(value, Actor | Bus)]
        offered = f"It has: {', '.join(apps)}." if apps else "Define an Actor or a Bus in it."
        raise ConfigError(f"{module_name} has no {attribute!r}. {offered}") from None
    if isinstance(found, Actor):
        return Bus(found, limits=limits)
    if not (isinstance(found, Bus) and found.actors):
        raise ConfigError(f"{spec} is a {type(found).__name__}. Name an Actor, or a Bus with one.")
    return found
