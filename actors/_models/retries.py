"""Which model to try next, and how long to wait first."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from weir.bus import Context
from weir.bus.lowlevel import clip

from .._content import printable
from .._limits import AgentLimits, AgentStopped, stopped, waits_out_throttling
from .choice import ResolvedModel
from .failures import MAX_WAIT_S, CutStream, Diagnosis, connection_cause

THROTTLING_PATIENCE_S = 60.0  # most providers' limits are by the minute
_MAX_THROTTLED_ROUNDS = 20


@dataclass
class _Failed:
    """A model's latest failure."""

    error: Exception
    diagnosis: Diagnosis
    attempts: int
    not_before: float
    """When it may be asked again, in seconds of waiting since the first attempt."""

    @property
    def hopeless(self) -> bool:
        return self.diagnosis.kind == "permanent" or (self.diagnosis.retry_after or 0) > MAX_WAIT_S


class Retries:
    """The attempts at one turn. Each round tries the models in order, and then backs off."""

    def __init__(self, models: Sequence[ResolvedModel], limits: AgentLimits, ctx: Context) -> None:
        self._limits, self._ctx = limits, ctx
        self._untried = list(models)
        self._failed: dict[ResolvedModel, _Failed] = {}
        self._rounds = 0
        self._waited = 0.0

    async def next_model(self) -> ResolvedModel:
        """Raises `AgentStopped` when there is no use in another attempt."""
        if not self._untried:
            await self._back_off()
        elif self._failed:  # no call starts after a cancellation
            await checkpoint_if_cancelled()
        return self._untried.pop(0)

    def note_failure(self, model: ResolvedModel, error: Exception, diagnosis: Diagnosis) -> None:
        attempts = self._failed[model].attempts + 1 if model in self._failed else 1
        asked_for = diagnosis.retry_after or 0.0
        self._failed[model] = _Failed(error, diagnosis, attempts, self._waited + asked_for)
        if asked_for and model.throttle:
            model.throttle._pause(min(asked_for, MAX_WAIT_S))

    async def _back_off(self) -> None:
        self._rounds += 1
        hopeful = {model: failed for model, failed in self._failed.items() if not failed.hopeless}
        throttled = any(failed.diagnosis.kind == "throttled" for failed in hopeful.values())
        patient = throttled and self._patience_left > 0
        if not hopeful or (self._rounds >= self._limits.max_attempts and not patient):
            raise self._give_up()
        soonest = max(min(failed.not_before for failed in hopeful.values()), self._waited)
        longest = min(self._limits.backoff * 2 ** min(self._rounds - 1, 30), MAX_WAIT_S)
        # The jitter comes on top of whatever the provider asked for.
        jitter = min(random.uniform(0, longest), self._patience_left if patient else longest)
        if (wait := soonest - self._waited + jitter) > self._ctx.seconds_left:
            raise self._give_up()
        await anyio.sleep(wait)
        self._waited = soonest + jitter
        self._untried = [model for model, f in hopeful.items() if f.not_before <= self._waited]

    @property
    def _patience_left(self) -> float:
        """The seconds left for waiting out throttling, or zero if the user set `max_attempts`."""
        patient = waits_out_throttling(self._limits) and self._rounds < _MAX_THROTTLED_ROUNDS
        return THROTTLING_PATIENCE_S - self._waited if patient else 0.0

    def _give_up(self) -> AgentStopped:
        reports = []
        for model, failed in self._failed.items():
            tries = f"{failed.attempts} attempts" if failed.attempts > 1 else "1 attempt"
            cause = clip(printable(f"{type(failed.error).__name__}: {failed.error}"), 300)
            if underlying := connection_cause(failed.error):
                cause += f" ({clip(printable(underlying), 300)})"
            reports.append(f"{failed.diagnosis.remedy}: {model.name} failed after {tries}. {cause}")
        cut = all(isinstance(failed.error, CutStream) for failed in self._failed.values())
        return stopped(self._ctx, "cut_stream" if cut else "model_error", "\n".join(reports))
