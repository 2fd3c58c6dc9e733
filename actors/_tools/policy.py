"""What a tool declares about its effect, and the terms that this sets for one call's step."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, get_args

import msgspec

from weir.bus import Approval, Context, influenced
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Effect, StepInfo, encode, trusted_in

from .functions import Function
from .trust import as_tree, check_paths, parts_at, without

ArgumentValues = Mapping[str, Any]


class Prepared(NamedTuple):
    """A call whose `arguments` have been checked, with defaults and the `pinned` ones filled in."""

    arguments: ArgumentValues
    pinned: Collection[str]
    work: Callable[[Context], Awaitable[Any]]
    trusted: ArgumentValues = MappingProxyType({})
    """The parts of the arguments that their types mark as `Trusted`."""
    defaults: ArgumentValues = MappingProxyType({})

    @classmethod
    def of(cls, function: Function, data: bytes, ctx: Context, room: int = 0) -> "Prepared":
        parsed = ctx.parse(function.schema, data, f"{function.name}: the input")
        work = partial(function, parsed, room=room)
        trusted = trusted_in(parsed) if "trust" in function.schema.marks else {}
        names, values = reversed(parsed.__struct_fields__), reversed(parsed.__struct_defaults__)
        defaults = dict(zip(names, values, strict=False))
        return cls(msgspec.structs.asdict(parsed), function.pins, work, trusted, defaults)


@dataclass
class PendingCall:
    """A call that has yet to run. `refresh` prepares it again if the pins have changed."""

    prepare: Callable[[], Awaitable[Prepared]]
    prepared: Prepared
    ctx: Context

    def __post_init__(self) -> None:
        self._pins = self.ctx.pins

    async def refresh(self) -> ArgumentValues:
        if (pins := self.ctx.pins) != self._pins:
            self._pins, self.prepared = pins, await self.prepare()
        return self.prepared.arguments


@dataclass(frozen=True)
class EffectPolicy:
    effect: Effect | Callable[[ArgumentValues], Effect | None] | None = None
    approval: Approval | None = None
    once: str | Callable[[ArgumentValues], object] | None = None
    reconcile: Function | None = None
    refusals: type[Exception] | Sequence[type[Exception]] | None = None
    scope: str | None = None
    trusted: Sequence[str] = ()
    untrusted: bool | Sequence[str] = False

    @property
    def scopes(self) -> list[str]:
        return [] if self.scope is None else [self.scope]

    @property
    def _guards(self) -> bool:
        return bool(self.once or self.reconcile or self.refusals is not None)

    def check(self, tool: str, parameters: Collection[str]) -> None:
        effect, effects = self.effect, get_args(Effect)
        if not (effect is None or callable(effect) or effect in effects):
            raise ConfigError(f"{tool}: effect is {effect!r}. Use one of {effects}.")
        if not isinstance(self.approval, Approval | None):
            raise ConfigError(f"{tool}: write approval=Approval(), or Approval(rule).")
        check_paths(tool, "trusted", self.trusted, "['account', 'items.sku']")
        if not isinstance(self.untrusted, bool):
            check_paths(tool, "untrusted", self.untrusted, "True, or a list of the result's fields")
        if self._guards and effect in ("read_only", "idempotent"):
            raise ConfigError(
                f"{tool} is {effect}, so it is safe to repeat. "
                "Leave out once, reconcile and refusals."
            )
        if self.scope is not None and not (self.once and isinstance(self.scope, str)):
            raise ConfigError(
                f"{tool}: scope names the pin within which a once key holds. "
                "Write once='claim', scope='tenant'."
            )
        listed = self.refusals if isinstance(self.refusals, list | tuple) else [self.refusals]
        if self.refusals is not None and not all(map(_is_exception_class, listed)):
            raise ConfigError(f"{tool}: refusals is a list of exception classes.")
        wanted = self.reconcile.arguments.__struct_fields__ if self.reconcile else ()
        for name in (*wanted, *(() if callable(self.once) or self.once is None else [self.once])):
            if name not in parameters:
                raise ConfigError(
                    f"{tool} has no parameter {name!r} for its once or reconcile. "
                    f"It has: {', '.join(parameters) or 'none'}."
                )

    def terms(
        self, tool: str, call: PendingCall, keep: Callable[[Any, Context], object]
    ) -> dict[str, Any]:
        """The arguments for `ctx.step`.

        Pinned values are left out of the step's input, since they can change while a turn waits.
        """
        arguments, pinned, _, trusted, defaults = call.prepared
        if self.trusted:
            chosen = {k: v for k, v in arguments.items() if k not in defaults or v != defaults[k]}
            listed = parts_at(msgspec.json.decode(encode(chosen)), self.trusted)
            # A whole parameter keeps its type, so that a Decimal is compared as a number.
            trusted = {**trusted, **{at: chosen.get(at, part) for at, part in listed.items()}}
        effect = self.effect(arguments) if callable(self.effect) else self.effect
        once = None if effect in ("read_only", "idempotent") else self._key(arguments)

        async def reconcile(ctx: Context) -> object:
            assert self.reconcile
            given = self.reconcile.encode(arguments)
            found = await self.reconcile(ctx.parse(self.reconcile.schema, given), ctx)
            return None if found is None or found is False else keep(found, ctx)

        irreversible = once or self.reconcile or self.refusals is not None
        return {
            "subject": tool,
            "input": {name: value for name, value in arguments.items() if name not in pinned},
            "current": call.refresh if pinned else None,
            "effect": effect or ("irreversible" if irreversible else None),
            "approval": self.approval,
            "refusals": self.refusals,
            "once": once and f"{tool} {once}",
            "scope": self.scope if once else None,
            "reconcile": reconcile if self.reconcile else None,
            "trusted": trusted,
        }

    def step_info(self, tool: str, function: Function | None) -> StepInfo:
        irreversible = self._guards or self.effect == "irreversible" or callable(self.effect)
        # The `influenced` rule also needs the session to track its sources, so that it can follow
        # what one tool stores for another.
        follows = self.approval and self.approval.rule is influenced
        return StepInfo(
            tool,
            untrusted=self.reads_untrusted(function),
            irreversible=irreversible,
            approval=bool(self.approval),
            trusted=bool(
                self.trusted or follows or (function and "trust" in function.schema.marks)
            ),
        )

    def reads_untrusted(self, function: Function | None) -> bool:
        return bool(self.untrusted or (function and function.trusts_part_of_result))

    def note_result(
        self, tool: str, function: Function | None, value: object, data: object, ctx: Context
    ) -> None:
        """Record which parts of a result are trusted. `data` is the result as a model reads it."""
        trusted: object = None
        # A type may be marked `Trusted` for another boundary, so `untrusted=` overrides it.
        if function and function.trusts_part_of_result and not self.untrusted:
            trusted = list(trusted_in(value, function.returns).values())
        elif not self.untrusted:
            trusted = data
        elif self.untrusted is not True and isinstance(tree := as_tree(data), dict | list):
            # If a field is missing, its name may be misspelt, or the result of another shape.
            as_declared = all(parts_at(tree, [path]) for path in self.untrusted)
            trusted = without(tree, self.untrusted) if as_declared else None
        untrusted = ("" if data is None else data) if self.reads_untrusted(function) else None
        ctx.note_read(tool, trusted=trusted, untrusted=untrusted)

    def _key(self, arguments: ArgumentValues) -> str | None:
        key = self.once(arguments) if callable(self.once) else arguments.get(self.once or "")
        if key is None:
            return None
        return msgspec.json.encode(key, enc_hook=_plain_key, order="sorted").decode()


def _plain_key(part: object) -> object:
    """Encode part of a `once` key. `str` of a pydantic model can omit the field that differs."""
    return msgspec.json.decode(encode(part)) if hasattr(part, "model_dump") else str(part)


def _is_exception_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)
