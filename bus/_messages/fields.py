"""The field plan of a type: whether it can cross, and where its marked fields are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast, get_origin

import msgspec
from msgspec import inspect as types

from ..errors import ConfigError
from .foreign import Constraints, encode, foreign_of, is_constraint, is_model
from .marks import MARK_KEYS, Mark, fields_of, hints_in

CUTS: frozenset[Mark] = frozenset({"clip", "spill"})

_Wrapper = types.Metadata | types.UnionType
_Record = types.StructType | types.DataclassType | types.TypedDictType


class _Constrained(types.Metadata, kw_only=True):
    """The type of a field that has annotations of pydantic's, which msgspec leaves out."""

    constraints: Constraints


class Site(NamedTuple):
    """A marked or constrained place in a decoded JSON tree.

    It is `holder[key]`, or with `is_key` the key itself. A pinned field may be missing from its
    holder.
    """

    marks: set[Mark]
    holder: Any
    key: Any
    field: types.Field | None = None
    is_key: bool = False
    constraints: Constraints | None = None

    @property
    def value(self) -> Any:
        if self.is_key:
            return self.key
        return self.holder.get(self.key) if self.field else self.holder[self.key]

    def put(self, value: Any) -> None:
        if not self.is_key:
            self.holder[self.key] = value
        elif value != self.key:
            self.holder[value] = self.holder.pop(self.key)


@dataclass
class FieldPlan:
    """What is known from the type alone, so that most crossings need not walk their message."""

    root: types.Type
    marks: set[Mark] = field(default_factory=set)
    pins: dict[str, list[Any]] = field(default_factory=dict)
    pinned_keys: dict[type, set[str]] = field(default_factory=dict)
    secret_defaults: dict[type, set[str]] = field(default_factory=dict)
    constraints: dict[type, dict[str, Constraints]] = field(default_factory=dict)
    foreign: list[Any] = field(default_factory=list)
    constrained: bool = False
    nan_as_text: bool = False
    untyped: bool = False

    def sites(self, boxed: list[Any]) -> Iterator[Site]:
        """Yield the marked places in a JSON tree. It is boxed in a list so its root has a place."""
        return _sites(types.ListType(self.root), boxed)


def compile_plan(annotation: Any, *, only_messages: bool) -> FieldPlan:
    plan = FieldPlan(_constrained("value", annotation, types.type_info(annotation)))
    for info in _within(types.ListType(plan.root)):
        _check(info, only_messages)
        plan.marks |= _marks(info)
        if isinstance(info, _Record):
            for member in info.fields:
                _note_field(info, member, plan)
        elif not isinstance(info, _Wrapper):
            _check_marks_of_items(info)
        if isinstance(info, types.CustomType):
            plan.foreign.append(info.cls)
        plan.constrained |= isinstance(info, _Constrained)
        plan.untyped |= isinstance(info, types.AnyType) or getattr(info, "cls", None) is object
        # "NaN" would decode as a decimal, as a float that is a key, or as any float of pydantic's.
        plan.nan_as_text |= isinstance(info, types.DecimalType | types.CustomType) or (
            isinstance(info, types.DictType)
            and not isinstance(info.key_type, types.StrType | types.IntType)
        )
    return plan


def _within(root: types.Type) -> Iterator[types.Type]:
    seen: set[int] = set()
    pending = [root]
    while pending:
        if id(info := pending.pop()) not in seen:
            seen.add(id(info))
            yield info
            pending.extend(_parts(info))


def alternatives(info: types.Type) -> Iterator[types.Type]:
    """The members of a union, or the type itself, without annotations."""
    if isinstance(info, _Wrapper):
        for part in _parts(info):
            yield from alternatives(part)
    else:
        yield info


def _check(info: types.Type, only_messages: bool) -> None:
    if isinstance(info, types.RawType):
        raise ConfigError("Raw cannot be decoded from JSON. Use a Message or plain data.")
    if isinstance(info, types.CustomType):
        # This raises ConfigError for a type that pydantic cannot use either.
        foreign_of(info.cls)
    if isinstance(info, types.DataclassType) and is_model(get_origin(info.cls) or info.cls):
        name = info.cls.__name__
        raise ConfigError(f"The validators of {name} would not run here. Make it a BaseModel.")
    if isinstance(info, types.NamedTupleType) or getattr(info, "array_like", False):
        name = cast(_Record, info).cls.__name__
        raise ConfigError(f"{name} is encoded without field names. Make it a plain Message.")
    strict = getattr(info, "forbid_unknown_fields", False)
    if only_messages and isinstance(info, _Record) and not strict:
        name = info.cls.__name__
        raise ConfigError(f"{name} would let unknown fields pass. Derive it from Message.")


def _check_marks_of_items(info: types.Type) -> None:
    if any("pin" in _marks(part) for part in _parts(info)):
        raise ConfigError(
            "Pinned marks a whole field, since a pin goes by the field's name. Put it in a "
            "Message, and write Pinned[list[X]], not the reverse."
        )
    if isinstance(info, types.DictType) and _marks(info.key_type) & CUTS:
        raise ConfigError("A key cannot be cut, or two might become one. Make the keys plain str.")


def _note_field(record: _Record, member: types.Field, plan: FieldPlan) -> None:
    _check_default(member)
    hint = fields_of(record.cls)[member.name]
    member.type = _constrained(member.encode_name, hint, member.type)
    if isinstance(member.type, _Constrained):
        plan.constraints.setdefault(record.cls, {})[member.encode_name] = member.type.constraints
    secret = any("secret" in _marks(part) for part in _within(member.type))
    if secret and not member.required:
        plan.secret_defaults.setdefault(record.cls, set()).add(member.encode_name)
    if "pin" in _marks(member.type):
        if secret:
            raise ConfigError(
                f"{member.name} is both Pinned and Secret, but models are shown the pins. "
                "Keep the secret in a dependency, or in an unpinned field."
            )
        plan.pins.setdefault(member.name, []).append(hint)
        plan.pinned_keys.setdefault(record.cls, set()).add(member.encode_name)


def _check_default(member: types.Field) -> None:
    name, default = member.name, member.default
    if isinstance(default, float) and not math.isfinite(default):
        raise ConfigError(f"JSON has no {default}. Give {name} a default of None.")
    if is_constraint(default) and hasattr(default, "default_factory"):
        raise ConfigError(f"Field is no default here. Write {name}: Annotated[..., Field(...)].")
    if default is not msgspec.NODEFAULT and _has_foreign(member.type):
        try:
            msgspec.to_builtins(default)  # as msgspec does, with no hook, for a JSON Schema
        except TypeError:
            raise ConfigError(
                f"The default of {name} is not plain data. Use msgspec.field(default_factory=...)."
            ) from None


def _constrained(name: str, hint: Any, info: types.Type) -> types.Type:
    if any(map(is_constraint, hints_in(hint, into_classes=False))):
        return _Constrained(info, constraints=Constraints(name, hint))
    return info


def _has_foreign(info: types.Type) -> bool:
    return any(isinstance(part, types.CustomType) for part in _within(info))


def _parts(info: types.Type) -> tuple[types.Type, ...]:
    match info:
        case types.Metadata():
            return (info.type,)
        case types.UnionType():
            return info.types
        case types.CollectionType():
            return (info.item_type,)
        case types.TupleType():
            return info.item_types
        case types.DictType():
            return (info.key_type, info.value_type)
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            return tuple(member.type for member in info.fields)
    return ()


def _marks(info: types.Type) -> set[Mark]:
    """The marks on the type itself, or on any member of its union."""
    if not isinstance(info, _Wrapper):
        return set()
    own = {MARK_KEYS[key] for key in getattr(info, "extra", None) or () if key in MARK_KEYS}
    return own.union(*map(_marks, _parts(info)))


def _sites(info: types.Type, tree: Any) -> Iterator[Site]:
    """A mark does not end the walk, since another member of its union may hold more of them."""
    for option in alternatives(info) if isinstance(tree, dict) else ():
        if isinstance(option, types.DictType) and (marks := _marks(option.key_type)):
            yield from [Site(marks, tree, key, is_key=True) for key in tree]
    for key, child, member in _members(info, tree):
        marks = _marks(child)
        if member and key not in tree and "pin" not in marks:
            _write_default(tree, member)
        constraints = child.constraints if isinstance(child, _Constrained) else None
        if marks or constraints:
            yield Site(marks, tree, key, member, constraints=constraints)
        if isinstance(inner := tree.get(key) if member else tree[key], dict | list):
            yield from _sites(child, inner)


def _members(
    info: types.Type, tree: Any
) -> Iterator[tuple[str | int, types.Type, types.Field | None]]:
    options = list(alternatives(info))
    tagged = sum(isinstance(option, types.StructType) for option in options) > 1
    for option in options:
        match option, tree:
            case types.StructType(), dict() if tagged and tree.get(option.tag_field) != option.tag:
                continue
            case types.StructType() | types.DataclassType() | types.TypedDictType(), dict():
                yield from ((f.encode_name, f.type, f) for f in option.fields)
            case types.DictType(value_type=value_type), dict():
                yield from ((key, value_type, None) for key in tree)
            case types.CollectionType(item_type=item_type), list():
                yield from ((index, item_type, None) for index in range(len(tree)))
            case types.TupleType(item_types=item_types), list():
                yield from ((i, t, None) for i, t in enumerate(item_types[: len(tree)]))


def _write_default(tree: dict[str, Any], member: types.Field) -> None:
    """Spell out an omitted default, or leaving out an object would drop the marks inside it."""
    if not any(map(_marks, _within(member.type))):
        return
    no_factory = member.default_factory is msgspec.NODEFAULT
    default = member.default if no_factory else member.default_factory()
    if default is not msgspec.NODEFAULT and default is not msgspec.UNSET:
        tree[member.encode_name] = msgspec.json.decode(encode(default))
