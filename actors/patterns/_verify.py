"""Checking a model's claim to be done against real state, in the same way for every pattern."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias
from weakref import WeakKeyDictionary

from weir.bus import Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from .._content import printable
from .._limits import require_positive

Verify: TypeAlias = Callable[[str, str, Context], Awaitable[str | None]]

PROBLEM_BYTES = 500

AFTER_A_FALSE_CLAIM = (
    "You said that you were done, and a check of the real state found `claim_rejected`. "
    "Do what is missing, correct the answer, or give up."
)


@dataclass(frozen=True)
class Rejection:
    """What is wrong with a claim. After a `final` one, the model gets no further try."""

    problem: str
    final: bool


@dataclass(frozen=True)
class Verifier:
    verify: Verify | None
    max_false_claims: int
    # The count is kept for each request's context, since an agent's `check` has no state of its
    # own.
    _false_claims: WeakKeyDictionary[Context, int] = field(default_factory=WeakKeyDictionary)

    def __post_init__(self) -> None:
        require_positive("max_false_claims", self.max_false_claims)
        if not (self.verify is None or callable(self.verify)):
            raise ConfigError(f"verify is {self.verify!r}. Give `async def f(task, claim, ctx)`.")

    async def judge(self, task: str, claim: str, ctx: Context) -> Rejection | None:
        """Return what is wrong with `claim`, or `None` if it stands.

        The check is a step, so that a replay gets the recorded answer and not today's state.
        """
        if (verify := self.verify) is None:
            return None

        async def work(_: Context) -> str | None:
            return await verify(task, claim, ctx) or None

        found: str | None = await ctx.step(
            "verify",
            work,
            effect="read_only",
            returns=str | None,
            # A turn that was recorded before `verify` was added keeps its claim.
            if_unrecorded=lambda: None,
        )
        if not found:
            return None
        claims = self._false_claims[ctx] = self._false_claims.get(ctx, 0) + 1
        problem = clip(ctx.redact(printable(found)), PROBLEM_BYTES)
        return Rejection(problem, claims >= self.max_false_claims)
