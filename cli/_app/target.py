"""What a command runs: the shop or the user's app, on which model, with which request."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec
from msgspec import inspect as types
from strands.models import Model

from weir.actors import Models, Price, load_agent
from weir.bus import Actor, Bus, BusLimits, Session
from weir.bus._internal import journal_of, provided_to
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus

from .._options import AppOptions
from .._output.record import Record
from .._wire import open_wired
from .importing import import_app
from .journal import labels_of
from .models import (
    SIMULATED,
    Served,
    is_local,
    label_of,
    open_named_model,
    parse_models,
    parse_settings,
    wired_id,
)
from .terms import parse_budget, parse_pins, parse_price

SHOP_TASK = "Buy headphones under $50"


@dataclass(frozen=True)
class Target:
    bus: Bus
    is_shop: bool
    model: str | None
    base_url: str | None
    settings: Mapping[str, Mapping[str, Any]]
    price: Price | None
    pins: Mapping[str, str]
    budget: Mapping[str, float]
    timeout: float | None
    files_keep_models: bool
    """Whether `model` is only for the agent files that name none."""
    model_timeout: float | None = None
    simulation: Model | None = None
    """A slow or faulty simulated model, to use in place of the plain one."""
    wire: tuple[str, str] | None = None
    """The provider whose client calls the simulated model, and the URL of its server."""
    labels: Mapping[str, str] | None = None
    roles: list[str] | None = None
    spare: Sequence[str] = ()
    """The models that only forks use."""

    @classmethod
    def choose(
        cls, options: AppOptions, limits: BusLimits | None = None, journal: Journal | None = None
    ) -> Self:
        """Check the options and build the app. `limits` do not apply to an app that is a `Bus`."""
        pattern, app, model = options.pattern, options.app, options.model
        if pattern is not None and app is not None:
            raise ConfigError("--pattern picks one of the shop's apps. Leave it out with --app.")
        parse_models(model, options.roles, options.base_url)
        settings = parse_settings(options.settings)
        terms = (parse_price(options.price), parse_pins(options.pins), parse_budget(options.budget))
        if options.browser and app is not None:
            raise ConfigError("--browser is for the shop. Give your own app a WebBrowser.")
        if options.shop and app is not None:
            raise ConfigError("--shop is for the shop. Leave it out with --app.")
        if options.allow and not _is_agent_file(app or ""):
            raise ConfigError("--allow is for an agent file. Give one with --app, or leave it out.")
        if options.roles and model is None and not _is_agent_file(app or ""):
            raise ConfigError("--role needs --model, for the agents that have another role.")
        if app is None:
            pattern = "planner" if pattern is None else pattern
            bus = shop_bus(pattern, browser=options.browser, limits=limits, file=options.shop)
            model = "sim" if model is None else model
        elif _is_agent_file(app):
            bus = Bus(load_agent(app, allow=options.allow or ()), limits=limits)
        else:
            bus = import_app(app, limits)
        keep = _is_agent_file(app or "") and model not in SIMULATED
        if options.price is not None and model is None:
            raise ConfigError("--price sets the price of --model. Give both, or neither.")
        if settings and model is None and not _is_agent_file(app or ""):
            raise ConfigError("--setting needs --model, since this app sets up its own models.")
        if journal:
            bus.with_journal(journal)
        labels = labels_of(replace(options, pattern=pattern, model=model))
        chosen = (model, options.base_url, settings)
        target = cls(bus, app is None, *chosen, *terms, options.timeout, keep)
        return replace(target, labels=labels, roles=options.roles)

    @property
    def actor(self) -> Actor[Any, Any]:
        return self.bus.actors[0]

    @property
    def journaled(self) -> bool:
        return journal_of(self.bus) is not None

    @property
    def model_label(self) -> str | None:
        model = self.model and label_of(self.model)
        wire = self.wire and f"through the {self.wire[0]} client"
        return ", ".join(filter(None, [model, wire, *(self.roles or ())])) or None

    @property
    def is_local(self) -> bool:
        return all(is_local(*each) for chain in self._chains.values() for each in chain)

    @property
    def _chains(self) -> dict[str | None, list[Served]]:
        return parse_models(self.model, self.roles, self.base_url)

    def require_max_sessions(self, asked: int | None) -> None:
        if asked not in (None, self.bus.limits.max_sessions):
            raise ConfigError("This app brings its own Bus. Set max_sessions in its BusLimits.")

    def takes_field(self, name: str) -> bool:
        return any(field.encode_name == name for field in self._request_fields)

    @cached_property
    def _request_fields(self) -> tuple[types.Field, ...]:
        schema = Schema(self.actor.boundary.request)
        if len(schema.members) > 1 or schema.nullable:
            return ()
        if isinstance(info := types.type_info(schema.members[0]), types.StructType):
            return info.fields
        return tuple(
            types.Field(name, name, kind, required=field.is_required())
            for name, field in schema.classes[0].model_fields.items()
            for kind in [types.StrType() if field.annotation is str else types.AnyType()]
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Bus]:
        async with self.with_models(), self.bus:
            yield self.bus

    @asynccontextmanager
    async def with_models(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            chains = self._chains
            opened = {
                each: await stack.enter_async_context(self._open_model(*each))
                for each in dict.fromkeys(each for chain in chains.values() for each in chain)
            }
            spare = [
                await stack.enter_async_context(open_named_model(spec, self._url_for(spec)))
                for spec in self.spare
            ]
            if opened or self.settings:
                models = {who: [opened[each] for each in chain] for who, chain in chains.items()}
                self.bus.provide(self._models(models, spare), override=True)
            elif spare:
                own = provided_to(self.bus, Models) or Models()
                self.bus.provide(replace(own, spare=[*own.spare, *spare]))
            yield

    def _open_model(self, spec: str, base_url: str | None) -> AbstractAsyncContextManager[Model]:
        if self.wire:
            provider, url = self.wire
            return open_wired(provider, wired_id(spec, provider), url)
        return nullcontext(self.simulation) if self.simulation else open_named_model(spec, base_url)

    def _url_for(self, spec: str) -> str | None:
        return self.base_url if spec.startswith("compat:") else None

    def _models(self, models: Mapping[str | None, list[Model]], spare: list[Model]) -> Models:
        opened = models.get(None, [])
        prices = {str(dict(opened[0].get_config())["model_id"]): self.price} if self.price else {}
        chosen = opened or None
        return Models(
            None if self.files_keep_models else chosen,
            roles={who: chain for who, chain in models.items() if who},
            fallback=chosen if self.files_keep_models else None,
            prices=prices,
            timeout=self.model_timeout,
            settings=self.settings,
            spare=spare,
        )

    def session(self) -> Session:
        return self.bus.session(pins=self.pins, budget=self.budget, labels=self.labels)

    def new_record(self, session: Session) -> Record:
        return Record(session.id, self.model, self.model in SIMULATED, self.journaled)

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
