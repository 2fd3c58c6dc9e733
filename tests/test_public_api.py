"""Programs rely on every line of public_api.txt, so one can be added or extended, and no more.

`python -m tests.test_public_api` prints the lines as they are now.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_origin, get_type_hints

import msgspec
import typer
from starlette.applications import Starlette

import weir
from weir.actors import Tool, Tools
from weir.actors._agent.llm import AgentOptions
from weir.actors._tools.convert import ToolOptions
from weir.actors.patterns import Misroute, Plan, PlanStep, RouterScore, StepFinding, StepResult
from weir.bus import (
    Actor,
    Artifacts,
    Boundary,
    Bus,
    Context,
    EventStream,
    Question,
    Reservation,
    Scope,
    Session,
    Turn,
)
from weir.cli._commands import app
from weir.journal import Journal
from weir.service import AnsweredQuestion, Exchange, Page, Problem, Service, SessionSummary
from weir.shopsite import Order

PROMISED = Path(__file__).with_name("public_api.txt")
REFERENCE = Path(__file__).parents[1] / "docs/reference/python.md"
PACKAGES = ("bus", "actors", "journal", "service", "telemetry", "shopsite", "cli")

# Weir makes these, so users meet their members and never their constructors.
RETURNED = (Artifacts, EventStream, Reservation, Problem)
RETURNED += (Page, SessionSummary, Exchange, AnsweredQuestion)
RETURNED += (Plan, PlanStep, StepResult, StepFinding, RouterScore, Misroute, Order, Tool)
HANDLES = (Context, Scope, Session, Turn, *RETURNED)
LAZY = {"Question": Question, "Starlette": Starlette}  # which the source imports only for types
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
    if cls is Tool:  # its docstring promises only these
        yield from ("__call__", "description", "name", "schema")
        return
    own = [base for base in cls.__mro__ if base.__module__.startswith("weir.")]
    found = {name: member for base in reversed(own) for name, member in vars(base).items()}
    for base in own:
        found |= dict.fromkeys(re.findall(r"self\.(\w+)(?::.*)? = ", inspect.getsource(base)))
    if dataclasses.is_dataclass(cls):
        found |= dict.fromkeys(field.name for field in dataclasses.fields(cls))
    for name, member in sorted(found.items()):
        if not name.startswith("_") or name in PROTOCOLS:
            yield name + (signature(member) if inspect.isfunction(member) else "")


def is_made_by_users(cls):
    return cls not in HANDLES and (
        inspect.isfunction(cls.__init__) or issubclass(cls, msgspec.Struct)
    )


def describe(name, thing):
    if inspect.isfunction(thing):
        yield name + signature(thing)
    elif not inspect.isclass(thing):
        yield name
    else:
        bases = [base.__name__ for base in thing.__mro__ if base.__module__.startswith("weir.")]
        made = is_made_by_users(thing)
        is_a = f" is {bases[1]}" if bases[1:] and issubclass(thing, Exception) else ""
        yield name + (signature(thing) if made else "") + is_a
        given = inspect.signature(thing).parameters if made else ()
        plain_data = dataclasses.is_dataclass(thing) or issubclass(thing, msgspec.Struct)
        yield from (f"  .{m}" for m in members(thing) if not (plain_data and m in given))


def python_api():
    for module in public_modules():
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from [path] if thing in RETURNED else describe(path, thing)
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


def received_from(thing):
    """The annotations of what a function returns, or of a class's fields and members."""
    if inspect.isfunction(thing := getattr(thing, "fget", thing)):
        returns = SimpleNamespace(__annotations__={"": thing.__annotations__.get("return")})
        yield from get_type_hints(returns, inspect.unwrap(thing).__globals__, LAZY).values()
    elif inspect.isclass(thing) and thing is not Tool:
        fields = get_type_hints(thing, localns=LAZY)
        yield from (hint for name, hint in fields.items() if not name.startswith("_"))
        for name, member in vars(thing).items():
            if not name.startswith("_"):
                yield from received_from(member)


def classes_in(hint):
    yield get_origin(hint) or hint
    for argument in hint if isinstance(hint, list) else get_args(hint):
        yield from classes_in(argument)


def test_every_type_that_users_receive_can_be_imported():
    public = [getattr(module, name) for module in public_modules() for name in module.__all__]
    hints = [hint for thing in public for hint in received_from(thing) if hint != Tools]
    ours = {c for c in classes_in(hints) if inspect.isclass(c) and c.__module__.startswith("weir.")}
    assert EventStream in ours
    assert [cls for cls in ours if cls not in public] == []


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
