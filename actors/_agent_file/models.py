"""The models that a file names: one, or a list that fails over. Any may be an alias."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
from strands.models import Model

from weir.bus import Resource

from .._models.choice import Alias, OwnModel
from .._models.providers import check_spec, open_model
from .._models.providers.settings import check_settings
from .values import Value


def settings_of(given: Mapping[str, Value]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if entry := given.get("temperature"):
        with entry.blamed():
            settings |= check_settings({"temperature": entry.plain()})
    if entry := given.get("settings"):
        if settings.keys() & entry.mapping():
            raise given["temperature"].mistake("temperature is under settings too. Keep one.")
        with entry.blamed():
            settings |= check_settings({key: e.plain() for key, e in entry.mapping().items()})
    return settings


def is_alias(item: Value) -> bool:
    """Whether it is a name with no provider, such as `sonnet`, `inherit` or `GPT-5 (copilot)`."""
    return item.is_text and ":" not in item.text()


class ModelPool:
    """Each model becomes one client, however many files name it."""

    def __init__(self) -> None:
        self._models: dict[bytes, Resource[Model]] = {}

    def named_in(self, given: Mapping[str, Value]) -> OwnModel | None:
        entry, base_url = given.get("model"), given.get("base_url")
        if not entry:
            if base_url:
                raise base_url.mistake("base_url needs a model. Add `model: compat:NAME`.")
            return None
        items = [entry] if entry.is_mapping else entry.items()
        if not items:
            raise entry.mistake("model names no model. Give one, or leave the key out.")
        if base_url and (len(items) > 1 or items[0].is_mapping):
            raise base_url.mistake(
                "it is not clear which model base_url is for. Put it beside that model, as in "
                "`- {model: compat:NAME, base_url: URL}`."
            )
        provider = given["provider"].text() if "provider" in given else None
        return [self._model(item, provider, base_url) for item in items]

    def _model(
        self, item: Value, provider: str | None, base_url: Value | None
    ) -> Alias | Resource[Model]:
        if provider and item.is_text and not item.text().startswith(f"{provider}:"):
            item = item.reading(f"{provider}:{item.text()}")
        if is_alias(item) and item.text() and not base_url:
            return Alias(item.text())
        return self._resource(item, base_url)

    def _resource(self, item: Value, base_url: Value | None) -> Resource[Model]:
        own = item.mapping(("model", "base_url", "settings")) if item.is_mapping else {}
        if item.is_mapping and "model" not in own:
            raise item.mistake("this names no model. Add `model: PROVIDER:NAME`.")
        spec, base_url = own.get("model", item).text(), own.get("base_url", base_url)
        url, settings = (base_url and base_url.text()) or None, settings_of(own)
        with item.blamed():
            check_spec(spec, url)
        opener = partial(open_model, spec, base_url=url, settings=settings)
        key = msgspec.json.encode([spec, url, settings], order="sorted")
        return self._models.setdefault(key, Resource(spec, opener, shared=True))
