"""Which journal a command uses, and the labels from which a session's app is found again."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from weir.bus.errors import ConfigError
from weir.journal import Journal, SessionInfo

from .._options import AppOptions, ResumeOptions

_LABELS = ("pattern", "app", "model", "base_url", "price")
_LISTS = ("settings", "roles", "allow")


def open_journal(where: str | None, *, create: bool = True) -> Journal | None:
    return None if where is None else Journal(where, create=create)


def existing_journal(where: str | None) -> Journal:
    if journal := open_journal(where, create=False):
        return journal
    raise ConfigError("There is no journal to look in. Give --journal, or set WEIR_JOURNAL.")


def with_lasting_shop(options: AppOptions, journal: str | None) -> AppOptions:
    """A session that outlives its process needs a shop that does too."""
    if options.app or options.shop or journal in (None, ":memory:"):
        return options
    beside = "weir-shop.db" if "://" in str(journal) else f"{journal}.shop"
    return replace(options, shop=Path(beside).expanduser())


def labels_of(options: AppOptions) -> dict[str, str]:
    labels = {name: value for name in _LABELS if (value := getattr(options, name))}
    # A password or a query in the URL may be an API key, which must not be stored.
    if (url := urlsplit(options.base_url or "")).password or url.query:
        del labels["base_url"]
    labels |= {name: json.dumps(value) for name in _LISTS if (value := getattr(options, name))}
    if options.app:
        labels["folder"] = os.getcwd()
    if options.shop:
        labels["shop"] = str(options.shop.absolute())
    return labels | ({"browser": "yes"} if options.browser else {})


def options_of(session: SessionInfo, given: ResumeOptions) -> AppOptions:
    labels = session.labels
    lists = {name: json.loads(labels.get(name, "null")) for name in _LISTS}
    model = AppOptions(model=given.model, base_url=given.base_url)
    if given.model is None:
        base_url = given.base_url or labels.get("base_url")
        model = AppOptions(
            model=labels.get("model"),
            base_url=base_url,
            roles=lists["roles"],
            settings=lists["settings"],
            price=labels.get("price"),
        )
    if given.app:
        # What was allowed for one file is not allowed for another.
        first = Path(labels.get("folder", ""), labels.get("app", ""))
        same = Path(given.app).resolve() == first.resolve()
        return replace(model, app=given.app, allow=lists["allow"] if same else None)
    _require_its_app(session.id, labels)
    return replace(
        model,
        pattern=labels.get("pattern"),
        app=labels.get("app"),
        allow=lists["allow"],
        browser="browser" in labels,
        shop=Path(labels["shop"]) if "shop" in labels else None,
    )


def _require_its_app(id: str, labels: Mapping[str, str]) -> None:
    if not labels.keys() & {"app", "pattern"}:
        raise ConfigError(f"Session {id} was begun from Python. Name its app with --app.")
    # The app's code and files are in that folder.
    if labels.get("folder", os.getcwd()) != os.getcwd():
        raise ConfigError(
            f"Session {id} was begun in {labels['folder']}. Run this there, or give --app."
        )
