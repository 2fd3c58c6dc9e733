"""Programs rely on every line of public_api.txt, so one can be added or extended, and no more.

`python -m tests.test_public_api` prints the lines as they are now.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import msgspec
import typer

import weir
from weir.actors._agent.llm import AgentOptions
from weir.actors._tools.convert import ToolOptions
from weir.actors.patterns._dag.plan import Plan, PlanStep, StepResult
from weir.actors.patterns._planner.messages import Finding
from weir.actors.patterns._router_score import Misroute, RouterScore
from weir.bus import Actor, Boundary, Bus, Context, Scope, Session, Turn
from weir.bus._messages.artifacts import Artifacts
from weir.bus._runtime.budget import Reservation
from weir.bus._runtime.readers import EventStream
from weir.cli._commands import app
from weir.journal import Journal
from weir.service import Service
from weir.service._commands.records import Problem
from weir.service._history import AnsweredQuestion, Exchange, Page, SessionSummary

PROMISED = Path(__file__).with_name("public_api.txt")
REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
PACKAGES = ("bus", "actors", "journal", "service", "telemetry", "shopsite", "cli")

# Weir makes these, so users meet their members and never their constructors.
RETURNED = (Artifacts, EventStream, Reservation, Problem)
RETURNED += (Page, SessionSummary, Exchange, AnsweredQuestion)
RETURNED += (Plan, PlanStep, StepResult, Finding, RouterScore, Misroute)
HANDLES = (Context, Scope, Session, Turn, *RETURNED)
PROTOCOLS = ("__aenter__", "__enter__", "__aiter__", "__contains__", "__getitem__")


def public_modules():
    for name in PACKAGES:
        yield (package := importlib.import_module(f"{weir.__name__}.{name}"))
        for found in pkgutil.iter_modules(package.__path__):
            if not found.name.startswith("_"):
                yield importlib.import_module(f"{package.__name__}.{found.name}")


def signature(function):
    """Names, order and defaults, which is what a call depends on."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = re.sub(r"<class '[\w.]*?(\w+)'>", r"\1", str(inspect.Signature(parameters)))
    unwrapped = inspect.unwrap(function)
    waits = inspect.iscoroutinefunction(unwrapped) or inspect.isasyncgenfunction(unwrapped)
    return text + " async" * waits


def members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("weir.")]
    found = {name: member for base in reversed(own) for name, member in vars(base).items()}
    for base in own:
        found |= dict.fromkeys(re.findall(r"self\.(\w+)(?::.*)? = ", inspect.getsource(base)))
    if dataclasses.is_dataclass(cls):
        found |= dict.fromkeys(field.name for field in dataclasses.fields(cls))
    for name, member in sorted(found.items()):
        if not name.startswith("_") or name in PROTOCOLS:
            yield name + (signature(member) if inspect.isfunction(member) else "")


def describe(name, thing):
    if inspect.isfunction(thing):
        yield name + signature(thing)
    elif not inspect.isclass(thing):
        yield name
    else:
        bases = [base.__name__ for base in thing.__mro__ if base.__module__.startswith("weir.")]
        made = thing not in HANDLES and (
            inspect.isfunction(thing.__init__) or issubclass(thing, msgspec.Struct)
        )
        is_a = f" is {bases[1]}" if bases[1:] and issubclass(thing, Exception) else ""
        yield name + (signature(thing) if made else "") + is_a
        given = inspect.signature(thing).parameters if made else ()
        plain_data = dataclasses.is_dataclass(thing) or issubclass(thing, msgspec.Struct)
        yield from (f"  .{m}" for m in members(thing) if not (plain_data and m in given))


def python_api():
    for module in public_modules():
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for cls in RETURNED:
        yield from describe(f"returned {cls.__name__}", cls)
    for options in (AgentOptions, ToolOptions):
        yield f"{options.__name__}: {', '.join(options.__annotations__)}"


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        words = (word for option in command.params for word in option.opts + option.secondary_opts)
        yield f"weir {name} {' '.join(words)}"


def routes():
    actor = Actor("any", Boundary(None, None), print)
    for route in Service(Bus(actor).with_journal(Journal(":memory:"))).asgi().routes:
        yield f"{min(route.methods)} {route.path}"


def everything():
    return [*python_api(), *commands(), *routes()]


def test_names_signatures_flags_and_routes_are_as_promised():
    assert everything() == PROMISED.read_text().splitlines()


def test_the_reference_has_every_exported_name_under_its_module():
    sections = dict(
        re.findall(r"^## `(\S+)`\n(.*?)(?=^## |\Z)", REFERENCE.read_text(), re.S | re.M)
    )
    missing = [
        f"{module.__name__}.{name}"
        for module in public_modules()
        for name in module.__all__
        if f"`{name}`" not in sections.get(module.__name__, "")
    ]
    assert missing == []


if __name__ == "__main__":
    print("\n".join(everything()))
