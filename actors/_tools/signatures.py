"""Finds the name, docstring and parameters of any callable, however it is wrapped or bound."""

import inspect
import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

from weir.bus import Context, Pinned, Secret
from weir.bus.errors import ConfigError

T = TypeVar("T")

DEP = object()
Dep: TypeAlias = Annotated[T, DEP]
"""Marks a tool's parameter as a dependency.

A parameter `ledger: Dep[Ledger]` is filled from `ctx.dep(Ledger)`, and the model is not shown it.
"""

_EVIDENT = (bool, int, float, str)  # a default of one of these stands for the annotation
# A linter moves an import that only annotations use under TYPE_CHECKING.
_OUR_NAMES = {"Context": Context, "Dep": Dep, "Pinned": Pinned, "Secret": Secret}


class Signature:
    """A callable's signature with its annotations resolved, less what a `partial` has bound."""

    def __init__(self, function: Callable[..., Any]) -> None:
        named, bound = _behind_partials(function)
        code = inspect.unwrap(named)
        if not inspect.isroutine(code):
            code = inspect.unwrap(code.__call__)
        self._code = code
        own = vars(function) if isinstance(function, partial) else {}
        class_name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(named).__name__).lower()
        self.name: str = own.get("__name__") or getattr(named, "__name__", class_name)
        owner = getattr(named, "__self__", named)
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        self._members = [dict(vars(cls)) for cls in classes]
        self.doc = inspect.cleandoc(own.get("__doc__") or _doc_of(named, self._members))
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise ConfigError(f"{self.name} has no signature. Call it from a function.") from None
        self.all_names = list(inspect.signature(named).parameters)
        self.parameters = [
            self._typed(p) for p in signature.parameters.values() if p.name not in bound
        ]
        try:
            declared = signature.return_annotation
            self.returns: Any = Any if declared is signature.empty else self._resolve(declared)
        except NameError:  # the result is read by what it is, so its type is not needed
            self.returns = Any

    def _typed(self, parameter: inspect.Parameter) -> inspect.Parameter:
        name, many = parameter.name, (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.annotation is parameter.empty and type(parameter.default) in _EVIDENT:
            return parameter.replace(annotation=type(parameter.default))
        if parameter.annotation is parameter.empty or parameter.kind in many:
            raise ConfigError(
                f"{self.name}: make {name!r} a named parameter with a type annotation."
            )
        try:
            return parameter.replace(annotation=self._resolve(parameter.annotation))
        except NameError as error:
            raise ConfigError(
                f"{self.name}: {error}. Import or define the type of {name!r} at module level, "
                "and not only for type checkers."
            ) from None

    def _resolve(self, annotation: object) -> Any:
        holder = SimpleNamespace(__annotations__={"it": annotation})
        module = getattr(self._code, "__globals__", {})
        try:
            return get_type_hints(holder, module, include_extras=True)["it"]
        except NameError:
            inner = {n: v for n, v in ChainMap(*self._members).items() if isinstance(v, type)}
            nearby = {**_OUR_NAMES, **module, **_enclosing_names(self._code), **inner}
            return get_type_hints(holder, module, nearby, include_extras=True)["it"]


def is_unbound_method(target: object) -> bool:
    """Whether `target` is a method as a decorator sees it, before its class exists."""
    if isinstance(target, classmethod):
        return True
    if not inspect.isfunction(target):
        return False
    scope = target.__qualname__.rpartition(".")[0]
    first = next(iter(inspect.signature(target).parameters), None)
    return bool(scope) and not scope.endswith("<locals>") and first == "self"


def code_of(function: Any) -> object:
    """Equal for two functions from one definition, however each was bound or decorated."""
    function, _ = _behind_partials(function)
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code.co_filename, code) if code else type(function)


def _behind_partials(function: Any) -> tuple[Any, set[str]]:
    bound: set[str] = set()
    while isinstance(inner := inspect.unwrap(function, stop=_is_partial), partial):
        bound |= inner.keywords.keys()
        function = inner.func
    return function, bound


def _is_partial(function: object) -> bool:
    return isinstance(function, partial)


def _doc_of(named: Any, members: Sequence[Mapping[str, Any]]) -> str:
    """The docstring, which a method can inherit.

    `inspect.getdoc` is not used, because it would look the method up again, and that makes its
    tool.
    """
    if inspect.isroutine(named) or hasattr(named, "__wrapped__"):
        holders = [named, *(each.get(getattr(named, "__name__", "")) for each in members)]
    else:
        holders = [named.__call__, type(named)]
    return next((each.__doc__ for each in holders if each is not None and each.__doc__), "")


def _enclosing_names(function: Any) -> dict[str, Any]:
    """The locals of the running functions around `function`, which an annotation may name."""
    names: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        inside = function.__qualname__.startswith(f"{frame.f_code.co_qualname}.")
        if inside and frame.f_globals is getattr(function, "__globals__", None):
            names = {**frame.f_locals, **names}
    return names
