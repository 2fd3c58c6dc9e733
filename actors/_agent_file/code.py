"""Python that an agent file names: tools and behaviours."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from weir.bus import Actor, Context
from weir.bus.errors import ConfigError

from .values import Value, suggest

_HOOKS = {"before": "request, ctx", "after": "request, reply, ctx", "build": "agent, subagents"}


def load_object(entry: Value) -> Any:
    """Import `module:name`, or a whole module. A module beside the agent file is preferred."""
    name, _, attribute = (part.strip() for part in entry.text().partition(":"))
    try:
        module = _import(name.removesuffix(".py"), entry.path.parent.absolute())
    except Exception as error:
        raise entry.mistake(
            f"{name} cannot be imported ({type(error).__name__}: {error}). "
            "Put it beside this file, or install it."
        ) from None
    if attribute and not hasattr(module, attribute):
        names = [key for key, value in vars(module).items() if key[0] != "_"]
        raise entry.mistake(f"{name} has no {attribute!r}. {suggest(attribute, names)}")
    return getattr(module, attribute) if attribute else module


def _import(name: str, folder: Path) -> ModuleType:
    file = folder.joinpath(*name.split(".")).with_suffix(".py")
    if not file.is_file():
        return importlib.import_module(name)
    # Two teams can each have a tools.py, so the second gets a name of its own.
    unique = f"{name}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    for known in (name, unique):
        if getattr(sys.modules.get(known), "__file__", None) == str(file):
            return sys.modules[known]
    top = name.partition(".")[0]
    taken = top in sys.modules or "." in name or importlib.util.find_spec(top)
    spec = importlib.util.spec_from_file_location(unique if taken else name, file)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(folder))
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    finally:
        sys.path.remove(str(folder))
    return module


def load_behaviour(entry: Value) -> Any:
    found = load_object(entry)
    try:
        behaviour = found() if isinstance(found, type) else found
    except Exception as error:
        raise entry.mistake(f"{entry.text()} cannot be made with no arguments: {error}") from None
    if not any(callable(getattr(behaviour, hook, None)) for hook in _HOOKS):
        raise entry.mistake(f"{entry.text()} has none of {', '.join(_HOOKS)}. Define one.")
    for hook, parameters in _HOOKS.items():
        try:
            inspect.signature(getattr(behaviour, hook, lambda *_: None)).bind(*parameters.split())
        except TypeError:
            raise entry.mistake(f"write its {hook} as def {hook}({parameters}).") from None
    return behaviour


def with_behaviour(
    name: str,
    agent: Actor[Any, Any],
    team: Mapping[str, Actor[Any, Any]],
    behaviour: Any,
    pins: Mapping[str, Any],
) -> Actor[Any, Any]:
    """An actor in front of the agent, which sets the file's pins and runs its hooks."""
    try:
        inner = behaviour.build(agent, dict(team)) if hasattr(behaviour, "build") else agent
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"build raised {type(error).__name__}: {error}. Mend it.") from None
    if not isinstance(inner, Actor):
        raise ConfigError("build(agent, subagents) must return an Actor, such as a graph.")
    if inner.name == name:
        inner = replace(inner, name=f"{name}.flow")

    async def hook(which: str, unchanged: Any, *arguments: Any) -> Any:
        result = getattr(behaviour, which, lambda *_: None)(*arguments)
        result = await result if inspect.isawaitable(result) else result
        return unchanged if result is None else result

    async def run(request: Any, ctx: Context) -> Any:
        request = await hook("before", request, request, ctx)
        unset = {pin: value for pin, value in pins.items() if pin not in ctx.pins}
        reply = await ctx.ask(inner, request, pins=unset, to_user=not hasattr(behaviour, "after"))
        return await hook("after", reply, request, reply, ctx)

    declared = dict.fromkeys(pins, Any)
    boundary = replace(inner.boundary, approval=None)  # or it would be asked for twice
    return Actor(name, boundary, run, calls=[inner], pins=declared, description=agent.description)
