"""The Python reference is made from docstrings, so each name and each option needs its text."""

import inspect
import re

import pytest
from sphinx.pycode import ModuleAnalyzer

from tests.test_public_api import AgentOptions, ToolOptions, is_made_by_users, public_modules
from weir.actors import Tool

MODULES = list(public_modules())


def our_bases(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("weir.")]


def described_fields(cls):
    return {
        name
        for base in our_bases(cls)
        for owner, name in ModuleAnalyzer.for_module(base.__module__).find_attr_docs()
        if owner == base.__name__
    }


def undescribed_options(thing, described=()):
    """An option is a parameter with a default. It has a line under `Args:`, or is a field."""
    listed = re.findall(r"^ +(\w+):", inspect.getdoc(thing) or "", re.M)
    for name, parameter in inspect.signature(thing).parameters.items():
        if parameter.default is not parameter.empty and name not in {*listed, *described}:
            yield f"({name}=)"


def gaps_in(thing):
    if (inspect.isclass(thing) or inspect.isfunction(thing)) and not thing.__doc__:
        yield ""
    if inspect.isfunction(thing):
        yield from undescribed_options(thing)
    elif inspect.isclass(thing) and thing is not Tool:
        if is_made_by_users(thing):
            yield from undescribed_options(thing, described_fields(thing))
        ours = our_bases(thing)
        for name, member in (item for base in ours for item in vars(base).items()):
            overrides = any(name in vars(base) for base in thing.__mro__ if base not in ours)
            if not (name.startswith("_") or overrides):
                yield from (f".{name}{gap}" for gap in gaps_in(getattr(member, "fget", member)))


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_name_and_option_is_described(module):
    assert [name + gap for name in module.__all__ for gap in gaps_in(getattr(module, name))] == []


@pytest.mark.parametrize("options", [AgentOptions, ToolOptions])
def test_every_keyword_option_is_described(options):
    fields = ModuleAnalyzer.for_module(options.__module__).find_attr_docs()
    assert [
        name for name in options.__annotations__ if (options.__name__, name) not in fields
    ] == []
