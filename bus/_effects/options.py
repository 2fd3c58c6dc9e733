"""Checks on the options of `ctx.step`, made before the step begins."""

from typing import Literal, get_args

from .._app.actor import require_approval
from .._app.checks import exception_classes
from .._app.topology import Topology
from ..errors import ConfigError

Effect = Literal["read_only", "idempotent", "irreversible"]
"""What running a step twice would do. Only an irreversible step is unsafe to repeat."""

_EFFECTS = get_args(Effect)
_REPEATABLE = ("read_only", "idempotent")


def check_step_options(
    name: str,
    topology: Topology,
    effect: Effect | None,
    once: str | None,
    scope: str | None,
    approval: object,
    refusals: object,
) -> tuple[type[BaseException], ...] | None:
    """Raise `ConfigError` for an option that is wrong, and return `refusals` as a tuple."""
    if effect is not None and effect not in _EFFECTS:
        raise ConfigError(f"{name}: effect is {effect!r}. Use one of {_EFFECTS}.")
    if once is not None and not isinstance(once, str):
        raise ConfigError(f"{name}: once is {once!r}. Give the business key as text.")
    if scope is not None:
        if once is None or effect in _REPEATABLE:
            raise ConfigError(f"{name}: a scope is for the once key of an irreversible step.")
        topology.require_scope(scope)
    if approval is not None:
        require_approval(approval)
    if refusals is None:
        return None
    if effect in _REPEATABLE:
        raise ConfigError(f"{name} is {effect}, so it is safe to repeat. Leave out refusals.")
    return exception_classes(f"{name}: refusals", refusals)
