"""A typed function, or any other callable, called with the fields of a message."""

import inspect
from collections.abc import AsyncIterable, Callable, Mapping
from typing import Any, NamedTuple, get_args

import anyio
import msgspec

from weir.bus import Context, Message
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema, encode, marks_in

from .._data import MAX_SECONDS, Reader, is_json
from .files import holds_file, with_references
from .parameters import Field, documented_in, field_for, without_sections
from .schemas import tool_schema
from .signatures import DEP, Signature


class Read(NamedTuple):
    """A result that is not plain data, and the data that was read from it."""

    value: object
    data: Any


class Function:
    """A callable that is called with a decoded message.

    `arguments` is that message's class. It has a field for each parameter other than the context
    and the dependencies.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        signature = Signature(function)
        self.name, self.returns, self.plain = signature.name, signature.returns, function
        documented = documented_in(signature.doc)
        self._is_async = inspect.iscoroutinefunction(function)
        self._by_position = [p.name for p in signature.parameters if p.kind is p.POSITIONAL_ONLY]
        self._supplied: dict[str, Any] = {}
        self._fields: list[Field] = []
        try:
            for parameter in signature.parameters:
                if (cls := _supplied_class(parameter.annotation)) is not None:
                    self._supplied[parameter.name] = cls
                else:
                    self._fields.append(field_for(parameter, documented.get(parameter.name)))
            self.arguments: Any = msgspec.defstruct(
                "Inputs", [field.spec for field in self._fields], bases=(Message,), kw_only=True
            )
            self.schema: Schema[Any] = Schema(self.arguments)
        except (ConfigError, TypeError, ValueError) as error:
            live = " For a live object, write Dep[ItsClass]." * ("decoded from" in str(error))
            raise ConfigError(f"{self.name}: {error}{live}") from None
        shown = {field.spec[0]: field.notes.get("description") for field in self._fields}
        overruled = {name for name, text in shown.items() if text and text != documented.get(name)}
        self.description = without_sections(signature.doc, {*signature.all_names} - overruled)
        self.trusts_part_of_result = "trust" in marks_in(self.returns)
        self.pins = {pin: annotations[0] for pin, annotations in self.schema.pins.items()}

    def json_schema(self) -> dict[str, Any]:
        whole = tool_schema(self.schema)
        for field in self._fields:
            for keyword, note in field.notes.items():
                whole["properties"].get(field.key, {}).setdefault(keyword, note)
        return whole

    def encode(self, arguments: Mapping[str, Any]) -> bytes:
        """Encode as JSON those of `arguments` that this function takes, under their aliases."""
        keys = {field.spec[0]: field.key for field in self._fields}
        return encode({keys[name]: value for name, value in arguments.items() if name in keys})

    async def __call__(self, arguments: msgspec.Struct, ctx: Context, room: int = 0) -> Any:
        """Call it. With `room`, a result that is not plain data is read into a `Read`.

        About `room` bytes are read. That is done in the thread where the function ran, since a
        database cursor can be tied to its thread.
        """
        own = {key: ctx if cls is Context else ctx.dep(cls) for key, cls in self._supplied.items()}
        named = msgspec.structs.asdict(arguments) | own
        by_position = [named.pop(name) for name in self._by_position]
        reader = Reader(room, min(MAX_SECONDS, ctx.seconds_left), ctx.hide_pins)

        def read(result: object) -> Any:
            pending = inspect.isawaitable(result) or isinstance(result, AsyncIterable)
            if (
                pending
                or not room
                or isinstance(result, str)
                or holds_file(result)
                or is_json(result)
            ):
                return result
            return Read(result, reader.read(result))

        def run() -> Any:
            return read(self.plain(*by_position, **named))

        if self._is_async:
            result = run()
        else:
            # Each call has its own limiter, so that slow functions cannot use up the threads that
            # other sessions and the host application share.
            result = await anyio.to_thread.run_sync(run, limiter=anyio.CapacityLimiter(1))
        if inspect.isawaitable(result):
            result = read(await result)
        if room and isinstance(result, AsyncIterable):
            result = Read(result, await reader.drain(result))
        self._note_secrets(result.value if isinstance(result, Read) else result, reader.seen, ctx)
        # Files are stored here, on the event loop, since the store is not safe for threads.
        return with_references(result, ctx) if room and not isinstance(result, Read) else result

    def _note_secrets(self, result: object, items: list[object], ctx: Context) -> None:
        ctx.note_secrets(result, self.returns, self.name if isinstance(result, str) else "value")
        if items:
            item = next(iter(get_args(self.returns)), Any)
            ctx.note_secrets(items, list[item])  # type: ignore[valid-type]


def _supplied_class(hint: Any) -> Any:
    if _is_dep(hint):
        return get_args(hint)[0]
    # Inside another type, `Dep` would be ignored and the model would be asked for the value.
    if any(map(_is_dep, get_args(hint))):
        raise ConfigError(
            "Dep marks a whole parameter. Write Dep[ItsClass], with nothing around it."
        )
    return Context if hint in (Context, Context | None) else None


def _is_dep(hint: Any) -> bool:
    return any(extra is DEP for extra in getattr(hint, "__metadata__", ()))
