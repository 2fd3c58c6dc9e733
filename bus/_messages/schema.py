"""The crossing of one message: encode, pin, check, measure, cut and decode."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar, get_origin

import msgspec
from msgspec import inspect as types
from msgspec.json import decode
from typing_extensions import TypeForm

from ..errors import CapExceeded, ConfigError, MissingPin, SchemaViolation, WeirError
from .failures import text_of
from .fields import CUTS, alternatives, compile_plan
from .foreign import encode, from_plain, is_model, to_plain
from .json_schema import json_schema
from .marks import marks_in
from .message import Artifact, Verdict
from .secrets import Secrets
from .text import CUT, clip, fair_share, shorten, size_of
from .trusted import check_marks, trusted_in
from .unions import split
from .values import MAX_NESTING, check_classes, check_models, check_values, problem_and_path

T = TypeVar("T")

Spill = Callable[[str], Artifact]


class Cap(NamedTuple):
    """A limit in bytes, and the setting to name when a message is over it."""

    bytes: int
    setting: str


class Delivery(NamedTuple):
    value: Any
    payload: bytes
    verdict: Verdict
    size_before: int


class Schema(Generic[T]):
    """A type, compiled once, against which JSON from a model or a client can be checked.

    Decode with `ctx.parse`.

    Args:
        annotation: The type.
        only_messages: Whether to allow only what a boundary does, which is a `Message`, a pydantic
            model, `None` or a union of those.

    Raises:
        ConfigError: The type cannot be decoded from JSON.
    """

    def __init__(self, annotation: TypeForm[T], *, only_messages: bool = False) -> None:
        own, *models = split(annotation)
        try:
            self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(own, dec_hook=from_plain)
            self._plan = compile_plan(own, only_messages=only_messages)
        except (TypeError, NameError) as error:
            why = _UNION if "custom type" in str(error) else error
            raise ConfigError(f"{annotation!r} cannot be decoded: {why}") from None
        options = list(alternatives(self._plan.root))
        self._own, self._models = own, [Schema[T](model) for model in models]
        self._encoder = msgspec.json.Encoder(enc_hook=to_plain if self._plan.foreign else None)
        structs = [option for option in options if isinstance(option, types.StructType)]
        self._tags = [(struct.tag_field, struct.tag) for struct in structs]
        self.nullable = any(isinstance(option, types.NoneType) for option in options)
        """Whether the type allows `None`."""
        self.members: tuple[Any, ...] = (
            *(struct.cls for struct in structs),
            *(o.cls for o in options if isinstance(o, types.CustomType) and is_model(o.cls)),
            *models,
        )
        """The struct or pydantic model that the type is, or those of its union."""
        self.classes: tuple[type[Any], ...] = tuple(get_origin(m) or m for m in self.members)
        """The same as `members`, without type arguments."""
        self.pins: Mapping[str, list[Any]] = self._plan.pins
        """The names of its pinned fields, each with the types declared for it."""
        self.secret = "secret" in self._plan.marks
        """Whether it has a `Secret` anywhere."""
        self.marks = frozenset(marks_in(annotation))
        """The marks at any depth of the type, as `marks_in` gives them."""
        self._annotation = annotation
        if "trust" in self.marks:
            check_marks(annotation)
        self.name = " | ".join([c.__name__ for c in self.classes] + ["None"] * self.nullable)
        """What errors call the type, which is its classes' names."""
        if only_messages and len(self.classes) + self.nullable != len(options) + len(models):
            raise ConfigError(
                f"{annotation!r} is not a Message, a pydantic model, a union of those or None."
            )
        if models and (untagged := [s.cls.__name__ for s in structs if s.tag is None]):
            raise ConfigError(f"In a union, {untagged[0]} needs a tag. Declare it with tag=True.")

    def json_schema(self) -> dict[str, Any]:
        """Return the JSON Schema of what a sender supplies.

        It has no pinned fields, and no default that holds a secret.
        """
        return self._describe(with_pins=False)

    def _trusted_in(self, value: T) -> dict[str, Any]:
        return trusted_in(value, self._annotation) if "trust" in self.marks else {}

    def _describe(self, *, with_pins: bool) -> dict[str, Any]:
        parts = [(part._own, part._plan) for part in (self, *self._models)]
        return json_schema(parts, with_pins=with_pins)

    def _decode(self, crossed: msgspec.Raw) -> T:
        return self._part_for(crossed)._decoder.decode(crossed)

    def _part_for(self, message: object) -> "Schema[T]":
        """In a union with pydantic models, find the schema of the member that this message is."""
        if not self._models:
            return self
        if not isinstance(message, msgspec.Raw):
            return next((m for m in self._models if type(message) is m._own), self)
        try:
            tree = decode(message)
        except (ValueError, RecursionError):
            return self
        if not isinstance(tree, dict) or any(tree.get(key) == tag for key, tag in self._tags):
            return self
        models = [self, *self._models] if is_model(self._own) else self._models
        for part in models:
            with suppress(Exception):  # a validator can raise anything
                part._decoder.decode(message)
                return part
        # No model accepts the message, so the one that shares the most fields with it refuses it.
        return max(models, key=lambda part: len(tree.keys() & part._own.__pydantic_fields__))

    def _cross(
        self,
        message: object,
        cap: Cap | None,
        pins: Mapping[str, Any],
        secrets: Secrets,
        spill: Spill | None,
        subject: str,
    ) -> Delivery:
        """Make the receiver's own copy of `message`. `subject` opens the text of a refusal."""
        if self._models and (part := self._part_for(message)) is not self:
            return part._cross(message, cap, pins, secrets, spill, subject)
        path = "$"
        try:
            untrusted = isinstance(message, msgspec.Raw)
            data = self._encode(message, subject)
            # NaN and infinity are encoded as null, so only then is there a need to look for them.
            maybe_nan = not untrusted and b"null" in data
            if self._plan.untyped:
                secrets.learn(message)
            if self.pins or self.secret:
                data = self._fill(data, pins, secrets, untrusted, subject)
            if self._plan.constrained:
                data = self._constrain(data)
            # This comes after the secrets are learnt, because its error can quote a key.
            if maybe_nan:
                check_values(message)
            if cap and len(data) > cap.bytes and not (untrusted or self._plan.marks & CUTS):
                raise _over(subject, len(data), cap)
            value = self._decoder.decode(data)
            # A validator may have changed the spelling of a secret.
            if self.secret and self._plan.constrained:
                secrets.learn(value)
            if not untrusted and value != message:
                check_classes(message, value, "$")
                if self._plan.foreign:
                    check_models(message)
            if self._plan.nan_as_text or data.count(b"[") + data.count(b"{") > MAX_NESTING:
                check_values(value)
            if cap is None:
                return Delivery(value, data, "passed", len(data))
            # The cap applies to the message as it arrives, with its defaults filled in.
            data = encode(value)
            if len(data) <= cap.bytes:
                return Delivery(value, data, "passed", len(data))
            fitted, verdict = self._fit(data, cap.bytes, secrets, spill)
            if len(fitted) > cap.bytes:
                raise _over(subject, len(data), cap)
            return Delivery(self._decoder.decode(fitted), fitted, verdict, len(data))
        except WeirError:
            raise
        except RecursionError:
            words = problem = f"it is nested over {MAX_NESTING} levels deep"
        except UnicodeEncodeError:
            words = problem = "it holds a lone surrogate, which is not Unicode text"
        except Exception as error:  # __post_init__ can raise anything
            room = max(min(cap.bytes, 160), 40) if cap else 160
            texts = (text_of(error), *problem_and_path(error))
            words, problem, path = (shorten(secrets.redact_text(text), room) for text in texts)
        # Raised out here, so that no chained exception holds on to the message.
        text = f"{subject} is not a valid {self.name}: {words}. Correct it."
        raise SchemaViolation(text, path=path, problem=problem)

    def _encode(self, message: object, subject: str) -> bytes:
        if isinstance(message, msgspec.Raw):
            return bytes(message)
        if not (isinstance(message, self.classes) or (message is None and self.nullable)):
            problem = f"of type {type(message).__name__}, but the boundary declares {self.name}"
            text = f"{subject} is {problem}. Send that type or change the boundary."
            raise SchemaViolation(text, path="$", problem=f"it is {problem}")
        return self._encoder.encode(message)

    def _fill(
        self, data: bytes, pins: Mapping[str, Any], secrets: Secrets, untrusted: bool, subject: str
    ) -> bytes:
        """Write the pins, and note the secrets before any error could quote them."""
        boxed = [decode(data)]
        for site in self._plan.sites(boxed):
            marks, field = site.marks, site.field
            if "secret" in marks and isinstance(site.value, str):
                site.put(secrets.admit(field.name if field else "value", site.value))
            if "pin" not in marks or field is None:
                continue
            # The pin is put in as Raw, so that the rest of the walk does not change it.
            if field.name in pins:
                site.put(msgspec.Raw(encode(pins[field.name])))
            elif field.default is not None:
                problem = f"needs the pin {field.name!r}, which is not set"
                raise MissingPin(
                    f"{subject} {problem}. Pin it for the session or turn, or give the field a "
                    "default of None for no limit.",
                    problem=f"it {problem}",
                )
            else:
                site.put(None if untrusted else msgspec.Raw(encode(site.value)))
        return encode(boxed[0])

    def _constrain(self, data: bytes) -> bytes:
        boxed = [decode(data)]
        for site in reversed(list(self._plan.sites(boxed))):  # the innermost first
            if site.constraints and not (site.field and site.key not in site.holder):
                site.put(site.constraints.apply(site.value))
        return encode(boxed[0])

    def _fit(
        self, data: bytes, max_bytes: int, secrets: Secrets, spill: Spill | None
    ) -> tuple[bytes, Verdict]:
        """Spill the longest texts, which loses nothing, and clip only if that is not enough."""
        boxed = [decode(data)]
        texts = [
            (size_of(site.value), site)
            for site in self._plan.sites(boxed)
            if isinstance(site.value, str) and "secret" not in site.marks
        ]
        texts.sort(key=lambda text: -text[0])
        excess = len(data) - max_bytes
        for size, site in texts:
            if "spill" in site.marks and spill and excess > 0 and size > _REFERENCE_BYTES:
                site.put(spill(site.value))
                excess -= size + 2 - len(encode(site.value))
        if excess <= 0:
            return encode(boxed[0]), "spilled"
        clippable = [(n, s) for n, s in texts if "clip" in s.marks and isinstance(s.value, str)]
        sizes = [size for size, _ in clippable]
        share = fair_share(sizes, sum(sizes) - excess)
        if share >= size_of(CUT):
            for size, site in clippable:
                # Secrets are hidden before the cut, since half of one could not be found.
                if size > share:
                    site.put(clip(secrets.redact_text(site.value), share))
        return encode(boxed[0]), "clipped"


_UNION = (
    "in a Message, a type of pydantic's can be in a union only with None. "
    "Put the union in a pydantic model."
)
_REFERENCE_BYTES = 40  # about what an Artifact takes, so shorter text gains nothing by moving


def _over(subject: str, size: int, cap: Cap) -> CapExceeded:
    return CapExceeded(
        f"{subject} is {size:,} bytes, over {cap.setting}={cap.bytes}. "
        "Shorten it or raise the cap.",
        size,
        cap.bytes,
    )
