"""A parameter as the field of a message, with its default and description wherever they stand."""

import inspect
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import docstring_parser
import msgspec
import pydantic
from pydantic.fields import FieldInfo

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import decodable, encode, marks_in

_INJECTED = re.compile("Injected|RunContext|RunnableConfig|Runtime")
_SHOWN = ("title", "examples", "json_schema_extra", "discriminator", "deprecated")
_ARGUMENT_SECTIONS = re.compile(
    r"""^(Args|Arguments|Parameters|Params):\n(\n*[ \t]+\S.*(\n|\Z))+     # Google
      | ^Parameters\n-{3,}\n(?:(?!.+\n-{3,}\n).*(\n|\Z))+                 # NumPy
      | ^[:@](param|type)\ .*(\n|\Z)([ \t]+\S.*(\n|\Z))*                  # Sphinx and Epydoc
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
    texts = (getattr(extra, "documentation", extra) for extra in extras)
    description = next((text for text in texts if isinstance(text, str)), documented)
    key, factory = name, None
    if any(isinstance(part, FieldInfo) for part in (default, *extras)):
        info = _merged(name, hint, default)
        key, description = _key_of(name, info), info.description or description
        shown = {option: value for option in _SHOWN if (value := getattr(info, option))}
        hint = Annotated[info.annotation, *info.metadata, pydantic.Field(**shown)]
        default, factory = _default_of(name, info, hint)
    notes: dict[str, Any] = {"description": description} if description else {}
    if factory:
        field = msgspec.field(name=key, default_factory=factory)
    elif default is parameter.empty:
        field = msgspec.field(name=key)
    elif _is_plain(default):
        field = msgspec.field(name=key, default=default)
    else:  # a copy, or one session would see what a tool did to it in another
        copy = partial(deepcopy, default) if type(default) in (list, dict, set) else lambda: default
        field = msgspec.field(name=key, default_factory=copy)
        with suppress(TypeError, ValueError):  # such as a sentinel
            if "secret" not in marks_in(hint):
                notes["default"] = msgspec.json.decode(encode(default))
    return Field((name, decodable(hint), field), key, notes)


def split_docstring(doc: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """What it says of the tool, and of each parameter. A model need not read the latter twice."""
    entries = docstring_parser.parse(doc).params if _ARGUMENT_SECTIONS.search(doc) else []
    found = {
        entry.arg_name: " ".join((entry.description or "").split())
        for entry in entries
        if "attribute" not in entry.args
    }
    if found and found.keys() <= set(parameters):  # or the section holds something more
        doc = re.sub(r"\n{3,}", "\n\n", _ARGUMENT_SECTIONS.sub("", doc)).strip()
    return doc, found


def _merged(name: str, hint: Any, default: object) -> FieldInfo:
    """All that `Annotated` and a `Field` as the default say, as pydantic combines it."""
    spec: Any = hint if default is inspect.Parameter.empty else (hint, default)
    config = pydantic.ConfigDict(defer_build=True)
    return pydantic.create_model(name, __config__=config, it=spec).model_fields["it"]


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
    """Ignored, such a mark would let a model choose what its author meant code to supply."""
    for part in parts:
        cls = get_origin(part) or part
        kind = getattr(cls, "__name__", type(cls).__name__)
        module = getattr(cls, "__module__", None) or ""
        if _INJECTED.search(kind) and module.startswith(("pydantic_ai", "langchain", "langgraph")):
            raise ConfigError(
                f"{name} has {kind}, which is another framework's. For an object that code "
                "supplies, write Dep[ItsClass]; for a value, Pinned[ItsType]; for the run, Context."
            )
