"""The models that `--model` and `--role` name, and the settings that `--setting` gives them."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import msgspec
from strands.models import Model

from weir.actors import open_model
from weir.actors.testing import Prompt, ScriptedModel, stand_in
from weir.bus.errors import ConfigError
from weir.shopsite._sim import simulated_shopper

from .terms import parse_pairs

SIMULATED = {"sim": "simulated-shopper", "stand-in": "simulated-stand-in"}
"""Each simulated model's name for --model, and its id."""

Served: TypeAlias = tuple[str, str | None]
"""A model's name, and the address of its server."""


def is_on_this_machine(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def parse_models(
    option: str | None, roles: list[str] | None, base_url: str | None
) -> dict[str | None, list[Served]]:
    """The models of each role, and under `None` those of `--model`, in the order of failover."""
    named: dict[str | None, str] = {} if option is None else {None: option}
    named |= parse_pairs("--role", roles, "haiku=ollama:NAME").items()
    lists = {who: [spec.strip() for spec in text.split(",")] for who, text in named.items()}
    specs = [spec for each in lists.values() for spec in each]
    if base_url is not None and not set(specs) - SIMULATED.keys():
        raise ConfigError("--base-url needs a model to go with it, such as --model compat:NAME.")
    if len(specs) < 2 and not roles:
        return {None: [] if option is None else [(option, base_url)]}
    if simulated := SIMULATED.keys() & specs:
        raise ConfigError(
            f"{simulated.pop()} is simulated. Give it alone as --model, with no list and no --role."
        )
    if base_url is not None and not any(spec.startswith("compat:") for spec in specs):
        raise ConfigError(
            "With several models, --base-url is for the compat: ones, and there is none. "
            "Set the others' servers in the environment."
        )
    return {
        who: [(spec, base_url if spec.startswith("compat:") else None) for spec in each]
        for who, each in lists.items()
    }


def is_local(spec: str, base_url: str | None) -> bool:
    """Whether the model is on this machine, where calls cost nothing."""
    provider = spec.partition(":")[0]
    if base_url is None:
        return provider == "ollama"
    return provider in ("ollama", "compat") and is_on_this_machine(base_url)


def parse_settings(options: list[str] | None) -> dict[str, dict[str, Any]]:
    """Settings in the form of `Models(settings=)`. A value is JSON if it parses, or else text."""
    settings: dict[str, dict[str, Any]] = {}
    for key, text in parse_pairs("--setting", options, "temperature=0.2").items():
        scope, _, name = key.rpartition(":")
        value: object = text
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(text)
        if value is text and text.startswith(("{", "[")):
            raise ConfigError(f"--setting {key} is not valid JSON. Check its quotes and brackets.")
        settings.setdefault(scope or "*", {})[name] = value
    return settings


def open_named_model(spec: str, base_url: str | None) -> AbstractAsyncContextManager[Model]:
    if spec not in SIMULATED:
        return open_model(spec, base_url=base_url)
    return nullcontext(ScriptedModel(then=rule_of(spec), model_id=SIMULATED[spec], record=False))


def rule_of(spec: str) -> Callable[[Prompt], Any]:
    return simulated_shopper if spec == "sim" else stand_in


def wired_id(spec: str, provider: str) -> str:
    """A simulated model's id under --wire. It shows in a server's events that the wire is used."""
    return f"{SIMULATED[spec]}-over-{provider}"


def simulation_of(model_id: str) -> tuple[str, str | None] | None:
    """The name of the simulated model with this id, and the provider of its wire, if it has one."""
    id, _, provider = model_id.partition("-over-")
    return next(((spec, provider or None) for spec in SIMULATED if SIMULATED[spec] == id), None)


def label_of(spec: str) -> str:
    return f"{spec} (simulated: fixed rules, not an LLM)" if spec in SIMULATED else spec
