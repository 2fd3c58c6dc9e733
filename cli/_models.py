"""The models that `--model` names."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any
from urllib.parse import urlsplit

from strands.models import Model

from weir.actors import open_model
from weir.actors.testing import Prompt, ScriptedModel, stand_in
from weir.bus.errors import ConfigError
from weir.shopsite._sim import simulated_shopper

SIMULATED = {"sim": "simulated-shopper", "stand-in": "simulated-stand-in"}
"""Each simulated model's name for --model, and its id."""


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
