"""Message types from `parameters:` and `reply:`."""

import keyword
import re
from types import GenericAlias
from typing import Annotated, Any, Literal

import msgspec

from weir.bus import Artifact, HiddenPin, Message, Pinned, Secret, Trusted

from .._replies import Text
from .values import Value, suggest

_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "secret": Secret,
    "artifact": Artifact,
    "object": dict[str, Any],
}
_SPELLINGS = {
    "str": "string",
    "text": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
}
_PINNED: Any = Pinned
_HIDDEN: Any = HiddenPin
_TRUSTED: Any = Trusted
_KEYS = (
    "type",
    "description",
    "required",
    "default",
    "values",
    "min",
    "max",
    "fields",
    "pinned",
    "hidden",
    "trusted",
)
_LIST = re.compile(r"list\[(.*)\]|(.*)\[\]|array|list")


def message_type(name: str, entry: Value | None, *, tagged: bool = False) -> Any:
    if entry is None or not (entry.is_mapping or entry.is_list or entry.text().lower() != "text"):
        return Text
    if not entry.is_mapping:
        raise entry.mistake(f"{entry.key} is `text`, or has a `name: type` line for each field.")
    fields = [_field(name, member) for member in entry.mapping().values()]
    return msgspec.defstruct(
        _camel(name), fields, bases=(Message,), kw_only=True, tag=tagged or None
    )


def _field(owner: str, entry: Value) -> tuple[Any, ...]:
    name = entry.key
    if not re.fullmatch(r"[A-Za-z]\w*", name) or name == "type" or keyword.iskeyword(name):
        raise entry.mistake(f"{name!r} cannot name a field. Use another, of letters, digits and _.")
    if entry.is_mapping and (schema := entry.mapping().get("schema")):
        raise schema.mistake("a schema file would not be enforced. Write its parts under `fields`.")
    given = entry.mapping(_KEYS, {"enum": "values"}) if entry.is_mapping else {"type": entry}
    written = _written(given["type"]) if "type" in given else "string"
    item = _LIST.fullmatch(written.removesuffix("?"))
    word = (item[1] or item[2] or None) if item else written.removesuffix("?")
    annotation = _single(f"{owner}_{name}", word, given, entry)
    trusted = "trusted" in given and given["trusted"].flag()
    if trusted and annotation is bool:
        raise given["trusted"].mistake(
            "a boolean cannot be trusted, since it cannot be traced to where it was read. "
            "Remove this, and give the call that acts on it an approval."
        )
    bounds = {key: given[key].number() for key in ("min", "max") if key in given}
    counted = item or annotation is str
    names = {"min": "min_length", "max": "max_length"} if counted else {"min": "ge", "max": "le"}
    about = given["description"].text() if "description" in given else None
    try:
        meta = msgspec.Meta(description=about, **{names[key]: n for key, n in bounds.items()})
        annotation = Annotated[GenericAlias(tuple, (annotation, ...)) if item else annotation, meta]
        msgspec.json.Decoder(annotation)
    except (TypeError, ValueError):
        raise entry.mistake(f"min and max do not suit the type of {name}. Remove them.") from None
    annotation = _TRUSTED[annotation] if trusted else annotation
    optional = written.endswith("?") or (entry.is_mapping and "default" in entry.mapping())
    if required := given.get("required"):
        if required.flag() and written.endswith("?"):
            raise required.mistake(f"the ? makes {name} optional. Remove that, or this.")
        optional = not required.flag()
    hidden = "hidden" in given and given["hidden"].flag()
    if hidden or ("pinned" in given and given["pinned"].flag()):
        if "default" in given:
            raise given["default"].mistake("a pinned field has no default. Give it under `pins`.")
        return name, (_HIDDEN if hidden else _PINNED)[annotation | None], None
    if "default" in given:
        try:
            value = (
                given["default"].text()
                if word in ("string", "text") and not item
                else given["default"].plain()
            )
            return name, annotation, msgspec.convert(value, annotation, strict=False)
        except msgspec.ValidationError as error:
            raise given["default"].mistake(f"the default does not fit {name}: {error}.") from None
    return (name, annotation | None, None) if optional else (name, annotation)


def _written(entry: Value) -> str:
    if entry.is_list and len(items := entry.items()) == 1:
        return f"list[{items[0].text().lower()}]"
    return entry.text().lower().replace(" ", "")


def _single(name: str, word: str | None, given: dict[str, Value], entry: Value) -> Any:
    """`word` is `None` for the items of a list that does not say what it holds."""
    if "fields" in given:
        return message_type(name, given["fields"])
    if word is None and "values" not in given:
        return Any
    word = _SPELLINGS.get(word or "string", word or "string")
    if "values" in given:
        if word not in ("string", "integer"):
            raise given["values"].mistake("values go with a string or an integer. Use min and max.")
        read = Value.number if word == "integer" else Value.text
        if not (values := tuple(map(read, given["values"].items()))):
            raise given["values"].mistake("values is empty. List at least one.")
        return Literal[values]
    if word not in _TYPES:
        known = [*_TYPES, "list[string]"]
        raise given.get("type", entry).mistake(f"{word!r} is not a type. {suggest(word, known)}")
    return _TYPES[word]


def _camel(name: str) -> str:
    return "".join(part.capitalize() for part in re.split(r"[\W_]+", name))
