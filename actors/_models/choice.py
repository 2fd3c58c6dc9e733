"""Chooses each agent's models, with their settings, prices, throttles and time-outs."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from strands.models import Model

from weir.bus import Actor, Context, Resource, Stateful
from weir.bus.errors import ConfigError

from .._limits import METERS, require_positive
from .bare import Uncalled
from .prices import ListPrice, Price, list_price, provider_name
from .providers.settings import check_settings, merged, with_settings
from .throttle import Throttle

logger = logging.getLogger("weir.actors")

Failover: TypeAlias = Model | Sequence[Model]
"""One model, or several in the order in which they are tried."""

OwnModel: TypeAlias = Model | Resource[Model] | Sequence[Model | Resource[Model]]

EVERY_AGENT = "*"


class Alias(Uncalled):
    """A placeholder among an agent's own models, for whichever model `Models` gives this role."""

    def __init__(self, role: str) -> None:
        self.role = role


@dataclass(frozen=True)
class Models:
    """Says which model each agent on a bus uses: `bus.provide(Models(model))`.

    An agent gets its entry in `roles`. Without one it gets `default`, then its own model, and last
    `fallback`. In each place, a list of models fails over from one to the next.
    """

    default: Failover | None = None
    """The model for every agent that has no entry in `roles`, even one with a model of its own."""
    _: KW_ONLY
    roles: Mapping[str, Failover] = field(default_factory=dict)
    """The models for particular agents.

    These keys are tried in order: the agent's name, the last part of its name (`planner` for
    `shop.planner`), the rest of its name (`shop`), its `role`, and an alias that its agent file
    gives as its model. A key that matches no agent is logged as a warning.
    """
    fallback: Failover | None = None
    """The model for an agent that would otherwise have none."""
    prices: Mapping[str, Price] = field(default_factory=dict)
    """Prices by model id, which replace the list prices."""
    throttle: Throttle | Mapping[Model, Throttle] | None = None
    """One `Throttle` for all models, or a mapping from model to throttle. `None` means no limit."""
    timeout: float | None = None
    """An upper bound in seconds on every agent's `model_timeout`. `None` leaves each its own."""
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Settings, as `open_model` takes them, which take precedence over an agent's own.

    A key is one that `roles` could have, the id of a model given here, or `"*"` for every agent, in
    that order of precedence. A key that matches nothing raises `ConfigError`.
    """
    spare: Sequence[Model] = ()
    """Further models, which only a fork uses. A fork can name any model here by its id."""

    def __post_init__(self) -> None:
        if self.timeout is not None:
            require_positive("timeout", self.timeout, whole=False)
        for model in self._all():
            require_model(model)
        by_key = isinstance(self.settings, Mapping)
        if not (by_key and all(isinstance(each, Mapping) for each in self.settings.values())):
            raise ConfigError(
                "The settings of Models are by role or model id, or for '*', as in "
                "settings={'*': {'temperature': 0.2}}."
            )
        object.__setattr__(
            self, "settings", {key: check_settings(each) for key, each in self.settings.items()}
        )

    def _all(self) -> Iterator[Model]:
        for choice in (*self.roles.values(), self.default, self.fallback):
            yield from _each(choice)
        yield from _each(self.spare or None)

    def _by_id(self) -> dict[str, Model]:
        """The bus calls this, to see which models a fork can name."""
        return {name_of(model): model for model in self._all()}

    def _check_against(self, actors: Iterable[Actor[Any, Any]]) -> None:
        """The bus calls this with all of its actors, when it is given this object."""
        agents = (actor for actor in actors if set(METERS) <= set(actor.meters))
        keys = {key for agent in agents for key in _choice_of(agent).keys(agent.name)}
        known = f"The agents go by: {', '.join(sorted(keys)) or 'no name, since there are none'}."
        # Only a warning, since one Models may serve several apps.
        for key in self.roles.keys() - keys:
            logger.warning("Models(roles=) has %r, which matches no agent. %s", key, known)
        for key in self.settings.keys() - keys - {EVERY_AGENT, *map(name_of, self._all())}:
            raise ConfigError(f"The settings for {key!r} match no agent and no model. {known}")


@dataclass(frozen=True, eq=False)
class ResolvedModel:
    """A model as one agent uses it, with its settings, price, throttle and time-out."""

    model: Model
    name: str
    provider: str
    origins: tuple[str, ...]
    """The values of `origin` that mark this model's own messages. New messages get the first.

    A message with any other origin is sent to it without signatures.
    """
    price: Price | ListPrice | None = None
    throttle: Throttle | None = None
    timeout: float = math.inf


@dataclass(frozen=True)
class ModelChoice:
    """What an agent itself says about its model."""

    own: OwnModel | None = None
    role: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    async def resolve(self, ctx: Context) -> list[ResolvedModel]:
        """The agent's models, in the order in which they are tried."""
        if ctx.offline:
            return [ResolvedModel(Uncalled(), "(recorded)", "weir", ("",))]
        models = _models_of(ctx)
        by_role = filter(None, map(models.roles.get, keys_of(ctx.actor, self.role)))
        chosen = _each(next(by_role, None)) or self._own_or_general(models)
        if (fork := ctx.fork) and fork.model:
            if (named := models._by_id().get(fork.model)) is None:
                raise ConfigError(
                    f"This fork runs on {fork.model}, which the bus does not have. "
                    "Give it in Models(spare=[...]), or as --model or --spare-model."
                )
            chosen = [named]
        if not chosen:
            raise ConfigError(f"{ctx.actor} has no model. {self._remedy()}")
        opened = [await ctx.use(m) if isinstance(m, Resource) else m for m in chosen]
        return await self.resolve_each(opened, ctx)

    def keys(self, agent: str) -> list[str]:
        """The keys by which `Models` knows an agent, the most particular first."""
        return [*keys_of(agent, self.role), *self._aliases]

    @property
    def _aliases(self) -> list[str]:
        return [model.role for model in _each(self.own) if isinstance(model, Alias)]

    def _own_or_general(self, models: Models) -> Sequence[Model | Resource[Model]]:
        """The agent's own models with aliases resolved, or else the bus's default or fallback."""
        general = _each(models.default or models.fallback)
        chain: list[Model | Resource[Model]] = []
        for model in _each(self.own):
            if isinstance(model, Alias):
                playing = _each(models.roles.get(model.role)) or general
                chain += [each for each in playing if each not in chain]
            elif not models.default:
                chain.append(model)
        return chain or general

    def _remedy(self) -> str:
        if self._aliases:
            return (
                f"Its file names {self._aliases[0]!r}, which has no provider and so is a role. "
                "Give --model or --role on the command line, or call bus.provide(Models(model))."
            )
        return (
            "Pass model=... to it, call bus.provide(Models(model)), "
            "or give --model on the command line."
        )

    async def resolve_each(self, chosen: Sequence[Model], ctx: Context) -> list[ResolvedModel]:
        models = _models_of(ctx)
        resolved: list[ResolvedModel] = []
        seen: list[str] = []
        for model in chosen:
            name, provider = name_of(model), provider_name(model)
            # Two accounts can serve one model, and neither can read what the other encrypted.
            seen.append(origin := f"{provider}:{name}")
            origin += f"#{times}" if (times := seen.count(origin)) > 1 else ""
            throttle = models.throttle
            resolved.append(
                ResolvedModel(
                    with_settings(model, self._settings(models, name, ctx)),
                    name,
                    provider,
                    (origin,) if resolved else (origin, ""),  # 0.1.0 stored no origin
                    models.prices.get(name) or await list_price(model, name),
                    throttle.get(model) if isinstance(throttle, Mapping) else throttle,
                    models.timeout or math.inf,
                )
            )
        return resolved

    def _settings(self, models: Models, model: str, ctx: Context) -> Mapping[str, Any]:
        """The bus's settings override the agent's, and a narrower key overrides a wider one."""
        settings = self.settings
        for key in (EVERY_AGENT, model, *reversed(self.keys(ctx.actor))) if models.settings else ():
            if key in models.settings:
                settings = merged(settings, models.settings[key])
        return settings


def keys_of(agent: str, role: str | None) -> list[str]:
    pattern, _, part = agent.rpartition(".")
    return [key for key in (agent, part, pattern, role) if key]


def _choice_of(agent: Actor[Any, Any]) -> ModelChoice:
    """Find an agent's choice. `llm` makes the handler a method of the object that holds it."""
    method = agent.handler.factory if isinstance(agent.handler, Stateful) else agent.handler
    choice = getattr(getattr(method, "__self__", None), "choice", None)
    return choice if isinstance(choice, ModelChoice) else ModelChoice()


def name_of(model: Model) -> str:
    config = model.get_config()
    model_id = config.get("model_id") if isinstance(config, Mapping) else None
    return str(model_id or type(model).__name__)


def listed(choice: Any) -> Sequence[Any]:
    if not isinstance(choice, list | tuple):
        return [choice]
    if not choice:
        raise ConfigError("A list of models is empty. Give at least one, or None.")
    return choice


def _each(choice: Any) -> Sequence[Any]:
    return () if choice is None else listed(choice)


def require_model(model: object) -> None:
    # Strands reads None and any string as a request for Bedrock, and looks up credentials.
    if not isinstance(model, Model):
        raise ConfigError(
            f"{model!r} is not a Strands Model. Pass an instance, such as the one from "
            "`async with open_model('openai:NAME') as model`."
        )


_NO_MODELS = Models()


def _models_of(ctx: Context) -> Models:
    try:
        return ctx.dep(Models)
    except ConfigError:
        return _NO_MODELS
