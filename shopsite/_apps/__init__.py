"""The shop's app for each pattern."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from weir.actors import GiveUp, Text
from weir.actors.patterns import loop
from weir.bus import Actor, Bus, BusLimits
from weir.bus.errors import ConfigError

from .._browser import BROWSER_TOOLS, open_shop
from .delegating import dag_app, router_app, supervisor_app, swarm_app
from .graph import graph_app
from .parts import LONG_TASKS, SITE, check_claim
from .planner import planner_app
from .website import open_website, website_app


def loop_app() -> Actor[Text, Text | GiveUp]:
    return loop(
        "shop", SITE, tools=BROWSER_TOOLS, verify=check_claim, conversation=True, limits=LONG_TASKS
    )


_APPS: dict[str, Callable[[], Actor[Text, Any]]] = {
    "loop": loop_app,
    "router": router_app,
    "graph": graph_app,
    "planner": planner_app,
    "dag": dag_app,
    "supervisor": supervisor_app,
    "swarm": swarm_app,
}
PATTERNS = tuple(_APPS)
_DESCRIPTION = 'Shops for you, given a task such as "Buy headphones under $50".'


def shop_bus(
    pattern: str = "planner",
    *,
    browser: bool = False,
    limits: BusLimits | None = None,
    file: str | os.PathLike[str] | None = None,
) -> Bus:
    """Build a bus with the demo app, in which each session has a `Shop` of its own.

    The bus is not yet open, and has no model. Give it one with `provide`, such as
    `Models(simulated_model())`.

    Args:
        pattern: Which app to build: `loop`, `router`, `graph`, `planner`, `dag`, `supervisor` or
            `swarm`.
        browser: Whether each shop is served as a website on a loopback port, and used through
            Chromium. Only `planner` and `loop` can do that.
        limits: The bus's limits. `None` means the defaults.
        file: An SQLite file in which carts and orders outlive the process. With `None`, they are
            kept in memory.

    Raises:
        ConfigError: The shop has no such app.
    """
    if pattern not in _APPS:
        raise ConfigError(f"The shop has no pattern {pattern!r}. Use one of: {', '.join(_APPS)}.")
    app, deps = (website_app(pattern), open_website) if browser else (_APPS[pattern](), open_shop)
    return Bus(replace(app, description=_DESCRIPTION), deps=partial(deps, file=file), limits=limits)
