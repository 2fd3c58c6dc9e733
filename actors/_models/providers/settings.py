"""A model's settings: three that every provider understands, and any field of its own API."""

import copy
import difflib
import math
from collections.abc import Callable, Mapping
from typing import Any

from strands.models import Model

from weir.bus.errors import ConfigError

from ..bare import BareModel

# What each portable setting must be, as a test and in words.
_PORTABLE: dict[str, tuple[Callable[[Any], bool], str]] = {
    "temperature": (lambda v: type(v) in (int, float) and v >= 0, "a number, zero or more"),
    "reasoning_effort": (lambda v: isinstance(v, str) and v.isalpha(), "a word such as 'low'"),
    "max_output_tokens": (lambda v: type(v) is int and v > 0, "a whole number above zero"),
}
_REAL_LOOKALIKES = {"reasoning_format", "max_input_tokens"}
_OWNED = {
    "conversation",
    "input",
    "instructions",
    "messages",
    "model",
    "modelId",
    "previous_response_id",
    "stream",
    "system",
    "toolConfig",
    "tools",
}
_MAX_DEPTH = 32

# Thinking counts as output, so this leaves room for it. A model's own maximum would be wasteful:
# Bedrock holds the whole limit against the quota until a call ends.
DEFAULT_OUTPUT_TOKENS = 32_000


class Tunable:
    """A mixin for the models of `open_model`, which apply their settings to each request."""

    settings: Mapping[str, Any] = {}

    def declared(self, **paths: str) -> dict[str, Any]:
        """The settings as fields of a request. `paths` gives each portable one's dotted place."""
        fields: dict[str, Any] = {}
        for name, path in paths.items():
            if (value := self.settings.get(name)) is not None:
                for key in reversed(path.split(".")):
                    value = {key: value}
                fields = merged(fields, value)
        return merged(fields, {k: v for k, v in self.settings.items() if k not in _PORTABLE})


def check_settings(settings: object) -> dict[str, Any]:
    """A private copy of `settings`, or a `ConfigError` that names the one at fault."""
    if not isinstance(settings, Mapping):
        raise ConfigError(
            f"The settings are {settings!r}. Give a mapping, such as {{'temperature': 0.2}}."
        )
    checked: dict[str, Any] = _json(settings, "settings", _MAX_DEPTH)
    for name, value in checked.items():
        if name in _PORTABLE:
            accepts, wanted = _PORTABLE[name]
            if value is not None and not accepts(value):
                raise ConfigError(f"The setting {name} is {value!r}. Use {wanted}.", setting=name)
        elif name == "extra_headers":
            if not (isinstance(value, dict) and all(isinstance(v, str) for v in value.values())):
                raise ConfigError("The setting extra_headers must map headers' names to strings.")
        elif name in _OWNED:
            raise ConfigError(f"{name} is not a setting, since Weir fills it in. Remove it.")
        elif name not in _REAL_LOOKALIKES and (
            close := difflib.get_close_matches(name.lower(), _PORTABLE, 1, 0.85)
        ):
            raise ConfigError(f"There is no setting {name!r}. Did you mean {close[0]!r}?")
    return checked


def with_settings(model: Model, settings: Mapping[str, Any]) -> Model:
    """`model` with checked `settings` laid over its own, on the same client."""
    if not settings or isinstance(model, BareModel):
        return model
    if not isinstance(model, Tunable):
        raise ConfigError(
            f"Settings ({', '.join(settings)}) cannot be applied to a {type(model).__name__}. "
            "Make the model with open_model, or give them to its own constructor."
        )
    tuned = copy.copy(model)
    tuned.settings = merged(model.settings, settings)
    return tuned


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`, object by object. Neither is changed."""
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both else value
    return result


def applied(body: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Like `merged`, but `None` removes a field, as in a JSON merge patch."""
    result = dict(body)
    for key, value in fields.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping):
            inner = result.get(key)
            result[key] = applied(inner if isinstance(inner, Mapping) else {}, value)
        else:
            result[key] = value
    return result


def _json(value: object, path: str, depth: int) -> Any:
    match value:
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case list() | tuple() if depth:
            return [_json(item, f"{path}[{n}]", depth - 1) for n, item in enumerate(value)]
        case Mapping() if depth and all(isinstance(key, str) for key in value):
            return {key: _json(item, f"{path}.{key}", depth - 1) for key, item in value.items()}
    raise ConfigError(
        f"{path} is {value!r:.80}, which cannot be sent as JSON. Use strings, finite numbers, "
        "booleans, lists, and mappings with string keys."
    )
