"""Types and constraints that msgspec does not know, and pydantic does.

The bus never imports pydantic. It borrows the copy that the app has imported.
"""

import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, lru_cache
from types import GenericAlias, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from typing_extensions import is_typeddict

from ..errors import ConfigError
from .failures import text_of
from .marks import MARK_KEYS, hints_in, mark

_LAZY = (Iterable, Iterator, Generator)


def is_model(hint: Any) -> bool:
    """Whether it is a pydantic model, or a dataclass of pydantic's."""
    return isinstance(hint, type) and hasattr(hint, "__pydantic_fields__")


def is_constraint(annotation: Any) -> bool:
    """Whether it is something in an `Annotated` that pydantic acts on, such as a `Field`."""
    makers = {cls.__module__.partition(".")[0] for cls in type(annotation).__mro__}
    known = hasattr(annotation, "__get_pydantic_core_schema__")
    is_type = isinstance(annotation, type) or get_origin(annotation)
    return not is_type and (known or bool(makers & {"pydantic", "annotated_types"}))


class Foreign:
    """A type that pydantic reads, writes and describes."""

    def __init__(self, hint: Any) -> None:
        self.name = hint.__name__ if isinstance(hint, type) else repr(hint)
        inside = list(hints_in(hint))
        for part in inside:
            _require_honoured(self.name, part)
        self.adapter = _adapter(self.name, hint)
        models = list(filter(is_model, inside))
        configs = [
            getattr(m, "model_config", getattr(m, "__pydantic_config__", {})) for m in models
        ]
        # As for a Message, an unknown field is a mistake, unless a model says what to do with it.
        self._extra = (
            None if any(c.get("extra", "forbid") != "forbid" for c in configs) else "forbid"
        )
        fields = (field for model in models for field in model.__pydantic_fields__.values())
        self._by_alias = all(f.serialization_alias in (None, f.validation_alias) for f in fields)
        computed = (m.__pydantic_decorators__.computed_fields.items() for m in models)
        self._computed = {
            key for each in computed for name, f in each for key in (name, f.info.alias)
        }
        self._has_sets = any((get_origin(part) or part) in (set, frozenset) for part in inside)

    def load(self, tree: Any) -> Any:
        data = msgspec.json.encode(tree)
        try:
            return self.adapter.validate_json(data, by_name=True, extra=self._extra)
        except sys.modules["pydantic"].ValidationError as error:
            problems = [p for p in error.errors() if not self._is_about_computed_field(p)]
        if problems:
            raise ValueError(_words_for(problems[0]))
        return self.adapter.validate_json(data, by_name=True)

    def _is_about_computed_field(self, problem: Mapping[str, Any]) -> bool:
        """A model's own `model_dump` writes its computed fields, so they are not a mistake."""
        return bool(problem["type"] == "extra_forbidden" and problem["loc"][-1] in self._computed)

    def dump(self, value: object) -> Any:
        """Turn a value into plain data. A field of the wrong type is left for `load` to refuse."""
        how = {"by_alias": self._by_alias, "round_trip": True, "warnings": False}
        tree = self.adapter.dump_python(value, mode="json", **how)
        return _in_order(tree, self.adapter.dump_python(value, **how)) if self._has_sets else tree


class Constraints:
    """What pydantic's annotations ask of a field that msgspec decodes."""

    def __init__(self, name: str, hint: Any) -> None:
        for part in hints_in(hint):
            _require_understood(name, part)
        self._name, self._decoder = name, msgspec.json.Decoder(hint, dec_hook=from_plain)
        checked = _without_records(hint)
        # The type is wrapped in a list, because pydantic refuses a config for a class that could
        # have its own.
        self._adapter = _adapter(name, GenericAlias(list, checked), arbitrary_types_allowed=True)

    def apply(self, tree: Any) -> Any:
        """Validate a field's JSON tree, and return it with any changes that the validators made."""
        try:
            value = self._decoder.decode(msgspec.json.encode(tree))
        except msgspec.ValidationError:
            return tree  # decoding the whole message will say what is wrong, and where
        try:
            [checked] = self._adapter.validate_python([value])
        except sys.modules["pydantic"].ValidationError as error:
            raise ValueError(_words_for(error.errors()[0], self._name)) from None
        return tree if checked == value else msgspec.Raw(encode(checked))

    def json_schema(self) -> dict[str, Any]:
        """The field's JSON Schema by pydantic's rules, which does not describe any struct in it."""
        whole = self._adapter.json_schema(schema_generator=_generator(lenient=True))
        items: dict[str, Any] = whole["items"]
        return items


def _without_records(hint: Any) -> Any:
    """Replace each TypedDict and dataclass in a type with `Any`.

    Their fields are checked one by one, and pydantic refuses the TypedDict of Python 3.11.
    """
    origin, args = get_origin(hint), get_args(hint)
    if is_typeddict(origin or hint) or (is_dataclass(origin or hint) and not is_model(hint)):
        return Any
    if origin is Annotated:
        return Annotated[_without_records(args[0]), *args[1:]]
    inner = tuple(map(_without_records, args))
    return hint if inner == args else (Union if origin is UnionType else origin)[inner]


class _StandIn(type):
    """Makes a class that stands for a whole type, since msgspec gives its hooks only classes."""

    foreign: Foreign

    def __instancecheck__(cls, value: object) -> bool:
        return True


def decodable(hint: Any) -> Any:
    """Adapt a type for a field of a generated struct, so that pydantic reads what msgspec cannot.

    A `Message` needs this only for a type that msgspec refuses, such as a union of models. Any
    other type is returned as it is.
    """
    inside = list(hints_in(hint))
    if any(isinstance(part, msgspec.Meta) or hasattr(part, "__struct_fields__") for part in inside):
        return hint
    constrained = any(map(is_constraint, hints_in(hint, into_classes=False)))
    if not (constrained or any(is_model(part) and is_dataclass(part) for part in inside)):
        with suppress(TypeError, NameError):
            msgspec.json.Decoder(hint)
            return hint
    try:
        return _StandIn("StandIn", (), {"stands_for": hint, "foreign": Foreign(hint)})
    except ConfigError:
        return hint  # a Schema either copes with it, or says why it cannot


@lru_cache(maxsize=1_024)
def foreign_of(cls: Any) -> Foreign:
    return cls.foreign if isinstance(cls, _StandIn) else Foreign(cls)


def from_plain(cls: Any, tree: Any) -> Any:
    """msgspec's `dec_hook`."""
    return foreign_of(cls).load(tree)


def to_plain(value: object) -> Any:
    """msgspec's `enc_hook`."""
    cls: type = type(value)
    try:
        return foreign_of(cls).dump(value)
    except (ConfigError, ValueError) as error:
        if is_model(cls):
            raise TypeError(str(error).removesuffix(".")) from None
        raise TypeError(f"Encoding objects of type {cls.__name__} is unsupported") from None


def encode(value: object) -> bytes:
    """Return compact JSON, as a boundary writes it. The value can have pydantic models in it."""
    return _ENCODER.encode(value)


_ENCODER = msgspec.json.Encoder(enc_hook=to_plain)


def describe(classes: Iterable[Any], suffix: str) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The JSON Schema of each class, and what those refer to, under names that end in `suffix`."""
    inputs = [(cls, "validation", foreign_of(cls).adapter) for cls in classes]
    if not inputs:
        return {}, {}
    schemas, shared = sys.modules["pydantic"].TypeAdapter.json_schemas(
        inputs, ref_template="#/$defs/{model}" + suffix, schema_generator=_generator(lenient=False)
    )
    definitions = {name + suffix: schema for name, schema in shared.get("$defs", {}).items()}
    # msgspec takes an empty schema, as that of Any is, to mean that there is none.
    return {cls: schema or {"title": "Any"} for (cls, _), schema in schemas.items()}, definitions


def _adapter(name: str, hint: Any, **config: bool) -> Any:
    unknown = f"{name} cannot be decoded from JSON. Use a Message or plain data"
    if not (pydantic := sys.modules.get("pydantic")):
        raise ConfigError(f"{unknown}, or import pydantic if it knows this type.")
    try:
        adapter = pydantic.TypeAdapter(hint, config=config or None)
        adapter.json_schema(schema_generator=_generator(lenient=bool(config)))
    except (pydantic.PydanticSchemaGenerationError, pydantic.PydanticInvalidForJsonSchema):
        raise ConfigError(f"{unknown}.") from None
    except Exception as error:  # such as a bad pattern, or a name that is not yet defined
        reason = " ".join(text_of(error).partition("\n\n")[0].split())
        raise ConfigError(f"pydantic cannot use {name}: {reason}") from None
    return adapter


@cache
def _generator(*, lenient: bool) -> type:
    """A JSON Schema generator that writes no field titles, which would only waste tokens."""
    methods: dict[str, Any] = {"field_title_should_be_set": lambda self, schema: False}
    methods |= {"is_instance_schema": lambda self, schema: {}} if lenient else {}
    return type("Generator", (sys.modules["pydantic.json_schema"].GenerateJsonSchema,), methods)


def _require_honoured(owner: str, part: Any) -> None:
    """Refuse what pydantic would pass over, or spoil on the way through JSON."""
    _require_understood(owner, part)
    cls = get_origin(part) or part
    # Trusted does work inside a model, because it is checked on the live value.
    if isinstance(part, msgspec.Meta) and part != mark("trust"):
        marked = not MARK_KEYS.keys().isdisjoint(part.extra or ())
        raise ConfigError(
            f"Pinned, Secret, Clippable and Spillable have no effect inside {owner}. "
            "Move the field to a Message, or to a parameter of the tool."
            if marked
            else f"msgspec.Meta has no effect inside {owner}. Use pydantic's Field there."
        )
    if isinstance(cls, type) and hasattr(cls, "get_secret_value"):
        raise ConfigError(
            f"{cls.__name__} in {owner} would arrive as asterisks. "
            "Use weir.bus.Secret, in a Message or as a parameter of the tool."
        )
    if cls in _LAZY:
        raise ConfigError(f"{cls.__name__} in {owner} could be read only once. Use a list.")


def _require_understood(owner: str, part: Any) -> None:
    if is_constraint(part) and type(part).__name__ == "Timezone":
        raise ConfigError(f"pydantic ignores Timezone in {owner}. Use its AwareDatetime.")


def _words_for(problem: Mapping[str, Any], within: str | None = None) -> str:
    """Word one of pydantic's errors without quoting the input, which could be long or secret."""
    steps = problem["loc"] if within is None else (within, *problem["loc"][1:])
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"`{place.removeprefix('.')}`: {problem['msg']}" if place else str(problem["msg"])


def _in_order(tree: Any, live: Any) -> Any:
    """Sort the members of each set, so that every process writes the same JSON to a journal."""
    if isinstance(tree, list) and isinstance(live, set | frozenset):
        return sorted(tree, key=msgspec.json.encode)
    if isinstance(tree, list) and isinstance(live, list | tuple) and len(tree) == len(live):
        return list(map(_in_order, tree, live))
    if isinstance(tree, dict) and isinstance(live, dict) and len(tree) == len(live):
        return dict(zip(tree, map(_in_order, tree.values(), live.values()), strict=True))
    return tree
