"""The `browser` of an agent file."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..toolkit._browser.browser import WebBrowser
from ..toolkit._browser.commits import Commit
from ..toolkit._browser.origins import checked
from .trust import approval_of
from .values import Value
from .variables import expanded


def browser_of(entry: Value, root: Path) -> WebBrowser:
    options = _options(
        entry,
        {
            "origins": partial(_origins, root=root),
            "logins": lambda file: (file.path.parent / file.text()).absolute(),
            "commits": lambda commits: [_commit(each, root) for each in commits.items()],
            "irreversible": Value.text,
            "secrets": lambda names: {n: _origins(e, root) for n, e in names.mapping().items()},
            **dict.fromkeys(("view_bytes", "max_bytes", "timeout"), Value.number),
            **dict.fromkeys(("headless", "untrusted"), Value.flag),
        },
    )
    if "origins" not in options:
        raise entry.mistake("browser needs its origins, as in `origins: [https://example.com]`.")
    with entry.blamed():
        return WebBrowser(**options)


def _origins(entry: Value, root: Path) -> list[str]:
    with entry.blamed():
        return checked([expanded(item, root) for item in entry.items()])


def _commit(entry: Value, root: Path) -> Commit:
    readers: dict[str, Callable[[Value], Any]] = {
        "control": Value.text,
        "request": partial(expanded, root=root),
        "approval": approval_of,
        "once": _field_name,
        "scope": Value.text,
    }
    options = _options(entry, readers) if entry.is_mapping else {}
    if not (options.get("control") or options.get("request")):
        raise entry.mistake(
            "a commit needs its control or its request, as in `- control: place order` or "
            "`- request: POST /checkout/*`."
        )
    with entry.blamed():
        return Commit(**options)


def _field_name(entry: Value) -> str:
    """Refuse `once: true`, which would load as a field's name and then stop every commit."""
    if entry.node.tag == "tag:yaml.org,2002:bool":
        raise entry.mistake("once names a submitted field, as in `once: order_number`.")
    return entry.text()


def _options(entry: Value, readers: Mapping[str, Callable[[Value], Any]]) -> dict[str, Any]:
    return {key: readers[key](value) for key, value in entry.mapping(readers).items()}
