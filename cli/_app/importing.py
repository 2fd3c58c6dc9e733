"""The app that `--app MODULE:NAME` names."""

import importlib
import os
import sys
from contextlib import redirect_stdout
from operator import attrgetter

from weir.bus import Actor, Bus, BusLimits
from weir.bus.errors import ConfigError


def import_app(spec: str, limits: BusLimits | None) -> Bus:
    module_name, _, attribute = spec.rpartition(":")
    if not (module_name and attribute):
        raise ConfigError(
            f"--app {spec!r} is not MODULE:NAME or a .md file. Try --app myapp:planner."
        )
    if module_name.endswith(".py") or os.sep in module_name:
        dotted = os.path.normpath(module_name.removesuffix(".py")).replace(os.sep, ".")
        raise ConfigError(f"--app takes a module, not a path. Try --app {dotted}:{attribute}.")
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"--app cannot import {module_name}: {type(error).__name__}: {error}. "
            f"Check that `python -c 'import {module_name}'` works in this directory."
        ) from None
    try:
        found = attrgetter(attribute)(module)
    except AttributeError:
        apps = [name for name, value in vars(module).items() if isinstance(value, Actor | Bus)]
        offered = f"It has: {', '.join(apps)}." if apps else "Define an Actor or a Bus in it."
        raise ConfigError(f"{module_name} has no {attribute!r}. {offered}") from None
    if isinstance(found, Actor):
        return Bus(found, limits=limits)
    if not (isinstance(found, Bus) and found.actors):
        raise ConfigError(f"{spec} is a {type(found).__name__}. Name an Actor, or a Bus with one.")
    return found
