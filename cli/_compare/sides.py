"""The sides of a comparison: each app on each model."""

import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, product, zip_longest

from weir.bus._internal import check_budget
from weir.bus.errors import ConfigError

from .._app.models import SIMULATED
from .._app.target import Target
from .._options import AppOptions
from .options import CompareOptions


@dataclass(frozen=True, eq=False)
class Side:
    letter: str
    app: str
    target: Target

    @property
    def simulated(self) -> bool:
        return self.target.model in SIMULATED

    @property
    def is_free(self) -> bool:
        """Whether its runs cost nothing. An app's own models count as paid, if it has agents."""
        if self.target.model is None:
            return not self.budget_from({"model_calls": 1})
        return self.simulated or self.target.is_local

    def budget_from(self, left: Mapping[str, float]) -> dict[str, float]:
        """The part of the budget that applies to this side.

        Dollars are left out for a free model, since a budget of dollars needs a price.
        """
        budget: dict[str, float] = {}
        for meter, amount in left.items():
            if meter == "dollars" and self.target.model and self.is_free and not self.target.price:
                continue
            with suppress(ConfigError):  # an app with no agents charges no meter
                budget |= check_budget(self.target.bus, {meter: amount})
        return budget


def choose_sides(options: CompareOptions, judges: Collection[str]) -> list[Side]:
    """`judges` are the models that the cases name, for which `--base-url` may be meant."""
    apps = [AppOptions(app=app) for app in options.apps or ()]
    apps += [AppOptions(pattern=pattern) for pattern in options.patterns or ()]
    if not apps:
        raise ConfigError(
            "--cases needs something to run. Name your apps with --app, or the shop's with "
            "--pattern, once for each."
        )
    sides, letters = [], _letters()
    models = _models(options, judges)
    for app, model in product(dict.fromkeys(apps), models):
        chosen = replace(model, app=app.app, pattern=app.pattern, timeout=options.timeout)
        # The report names one model for each side, so an agent file cannot keep another.
        target = replace(Target.choose(chosen), files_keep_models=False)
        sides.append(Side(next(letters), app.app or app.pattern or "", target))
    return sides


def require_budget(sides: Sequence[Side], runs: int) -> None:
    for side in (side for side in sides if not side.is_free):
        payer = side.target.model or f"{side.app} uses its own models, which"
        raise ConfigError(
            f"{payer} may charge for each of its {runs:,} runs. Say what the whole comparison may "
            "spend, as in --budget dollars=5, or give --model a local or a simulated one."
        )


def _models(options: CompareOptions, judges: Collection[str]) -> list[AppOptions]:
    specs, prices, url = options.models or [], options.prices or [], options.base_url
    if prices and len(prices) != len(specs):
        raise ConfigError("Give one --price for each --model, in the same order, or none.")
    served = [spec for spec in specs if _is_compat(spec)]
    if url is not None and not served and not any(map(_is_compat, judges)):
        served = [spec for spec in specs if spec not in SIMULATED]
        # One provider's key must not be sent to another's server.
        if len({spec.partition(":")[0] for spec in served}) != 1:
            raise ConfigError(
                "--base-url is for the compat: models, or for models that all have one provider. "
                "Name such a model, or set each provider's server in the environment."
            )
    priced = dict(zip_longest(specs, prices))
    return [
        AppOptions(model=spec, base_url=url if spec in served else None, price=price)
        for spec, price in priced.items()
    ] or [AppOptions()]


def _is_compat(specs: str) -> bool:
    return any(spec.strip().startswith("compat:") for spec in specs.split(","))


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(string.ascii_uppercase, repeat=length))
