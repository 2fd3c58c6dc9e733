"""Turns a function's parameter into a message's field, with its default and its description."""

import inspect
import re
from collections.abc import Callable, Set
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import docstring_parser
import msgspec
import pydantic
from pydantic.fields import FieldInfo

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import decodable, encode, marks_in

_INJECTED = re.compile("Injected|RunContext|RunnableConfig|Runtime")
_NOTES = ("title", "description", "examples", "deprecated")
_RULES = ("discriminator", "json_schema_extra")
_ARGUMENT_SECTIONS = re.compile(
    r"""^(Args|Arguments|Parameters|Params):\n(\n*[ \t]+\S.*(\n|\Z))+     # Google
      | ^Parameters\n-{3,}\n(?:(?!.+\n-{3,}\n).*(\n|\Z))+                 # NumPy
      | (^[:@](param|type)\ .*(\n|\Z)([ \t]+\S.*(\n|\Z))*)+               # Sphinx and Epydoc
    """,
    re.MULTILINE | re.VERBOSE,
)


class Field(NamedTuple):
    """`spec` is for `msgspec.defstruct`, and `notes` are for the JSON Schema, under `key`."""

    spec: tuple[str, Any, Any]
    key: str
    notes: dict[str, Any]


def field_for(parameter: inspect.Parameter, documented: str | None) -> Field:
    name, hint, default = parameter.name, parameter.annotation, parameter.default
    extras = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    _refuse_injection(name, hint, *get_args(hint))
    description = _description_in(hint) or documented
    notes: dict[str, Any] = {"description": description} if description else {}
    key, factory = name, None
    if any(isinstance(part, FieldInfo) for part in (default, *extras)):
        info = _merged(name, hint, default)
        key, hint = _key_of(name, info), _with_rules(info)
        notes |= _notes_of(info)
        default, factory = _default_of(name, info, hint)
    if factory:
        field = msgspec.field(name=key, default_factory=factory)
    elif default is parameter.empty:
        field = msgspec.field(name=key)
    elif _is_plain(default):
        field = msgspec.field(name=key, default=default)
    else:
        # A mutable default is copied for each call, or one session would see another's changes.
        copy = partial(deepcopy, default) if type(default) in (list, dict, set) else lambda: default
        field = msgspec.field(name=key, default_factory=copy)
        with suppress(TypeError, ValueError):  # such as a sentinel
            if "secret" not in marks_in(hint):
                notes["default"] = msgspec.json.decode(encode(default))
    return Field((name, decodable(hint), field), key, notes)


def documented_in(doc: str) -> dict[str, str]:
    """What a docstring says of each parameter."""
    found = {}
    for section in _ARGUMENT_SECTIONS.finditer(doc):
        for entry in docstring_parser.parse(f"Summary.\n\n{section[0]}").params:
            found[entry.arg_name] = " ".join((entry.description or "").split())
    return found


def without_sections(doc: str, described: Set[str]) -> str:
    """Remove a docstring's sections on parameters, if the schema has `described` all of them."""

    def unless_repeated(section: re.Match[str]) -> str:
        names = documented_in(section[0]).keys()
        return "" if names and names <= described else section[0]

    shorter = _ARGUMENT_SECTIONS.sub(unless_repeated, doc)
    return doc if shorter == doc else re.sub(r"\n{3,}", "\n\n", shorter).strip()


def _description_in(hint: Any) -> str | None:
    """The description in `Annotated[int, "..."]` or `Doc(...)`, even inside an `Optional`."""
    for option in get_args(hint) if get_origin(hint) is Union else [hint]:
        for extra in getattr(option, "__metadata__", ()):
            if isinstance(text := getattr(extra, "documentation", extra), str):
                return text
    return None


def _merged(name: str, hint: Any, default: object) -> FieldInfo:
    """All that `Annotated` and a `Field` as the default say, as pydantic combines it."""
    spec: Any = hint if default is inspect.Parameter.empty else (hint, default)
    config = pydantic.ConfigDict(defer_build=True)
    return pydantic.create_model(name, __config__=config, it=spec).model_fields["it"]


def _with_rules(info: FieldInfo) -> Any:
    """The type with a `Field`'s validation rules. A `Field` that only describes adds nothing."""
    rules = {option: value for option in _RULES if (value := getattr(info, option))}
    extras = [*info.metadata, pydantic.Field(**rules)] if rules else info.metadata
    return Annotated[info.annotation, *extras] if extras else info.annotation


def _notes_of(info: FieldInfo) -> dict[str, Any]:
    notes = {option: value for option in _NOTES if (value := getattr(info, option))}
    if "deprecated" in notes:  # pydantic takes a message too, and JSON Schema only a boolean
        notes["deprecated"] = True
    return dict(msgspec.json.decode(encode(notes)))


def _key_of(name: str, info: FieldInfo) -> str:
    if not isinstance(alias := info.validation_alias or name, str):
        raise ConfigError(f"{name} can have one alias, as text.")
    return alias


def _default_of(name: str, info: FieldInfo, hint: Any) -> tuple[Any, Callable[[], Any] | None]:
    if info.default_factory_takes_validated_data:
        raise ConfigError(f"The default_factory of {name} can take no argument. Default to None.")
    if info.is_required():
        return inspect.Parameter.empty, None
    make = partial(info.get_default, call_default_factory=True)
    if info.validate_default:
        adapter = pydantic.TypeAdapter(hint)
        return inspect.Parameter.empty, lambda: adapter.validate_python(make())
    return (inspect.Parameter.empty, make) if info.default_factory else (info.default, None)


def _is_plain(default: object) -> bool:
    """Whether msgspec takes it as a default, and can put it in a schema."""
    try:
        msgspec.to_builtins(default)
        hash(default)
    except TypeError:
        return False
    return True


def _refuse_injection(name: str, *parts: Any) -> None:
    """Refuse another framework's injection marks, or a model would supply the value."""
    for part in parts:
        cls = get_origin(part) or part
        kind = getattr(cls, "__name__", type(cls).__name__)
        module = getattr(cls, "__module__", None) or ""
        if _INJECTED.search(kind) and module.startswith(("pydantic_ai", "langchain", "langgraph")):
            raise ConfigError(
                f"{name} has {kind}, which is another framework's. For an object that code "
                "supplies, write Dep[ItsClass]; for a value, Pinned[ItsType]; for the run, Context."
            )
