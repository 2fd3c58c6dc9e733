"""The defaults of a file's parameters, which are its author's words and so are trusted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import MethodType
from typing import Any

from weir.bus import Actor, Context, Message, Stateful


def trusting_defaults(actor: Actor[Any, Any]) -> Actor[Any, Any]:
    """Vouch for the defaults in each request, or a `Trusted` parameter would refuse them."""
    handler = actor.handler
    if isinstance(handler, Stateful):
        factory = _method_like(handler.factory, lambda _: _Vouching(handler.factory()))
        return replace(actor, handler=replace(handler, factory=factory))

    async def handle(_: object, request: object, ctx: Context) -> Any:
        return await _Vouching(handler)(request, ctx)

    return replace(actor, handler=_method_like(handler, handle))


def _method_like(original: object, function: Callable[..., Any]) -> Any:
    """Bind `function` to the object behind `original`, where patterns and `Models` look for it."""
    return MethodType(function, getattr(original, "__self__", original))


class _Vouching:
    """Wraps a handler to vouch for defaults, and forwards its other methods, like `save_state`."""

    def __init__(self, handler: Any) -> None:
        self._handler = handler

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler, name)

    async def __call__(self, request: object, ctx: Context) -> Any:
        if defaults := list(_defaults_in(request)):
            ctx.vouch(defaults)
        return await self._handler(request, ctx)


def _defaults_in(value: object) -> Iterator[object]:
    if isinstance(value, tuple):
        for item in value:
            yield from _defaults_in(item)
    elif isinstance(value, Message):
        names = value.__struct_fields__
        defaults = dict(zip(reversed(names), reversed(value.__struct_defaults__), strict=False))
        for name in names:
            if (item := getattr(value, name)) is not None and item == defaults.get(name):
                yield item
            else:
                yield from _defaults_in(item)
