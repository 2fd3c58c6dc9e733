"""Handing one side to pydantic-evals, and reading its verdicts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_evals import CaseLifecycle
from pydantic_evals.reporting import ReportCase, ReportCaseFailure

from weir.bus.errors import ConfigError

from .cases import Cases, name_of
from .fitting import Sending
from .playing import Unfinished, play
from .purse import Purse
from .results import Results, Run
from .sides import Side

_UNCHECKED = (
    "No evaluator gave a pass or a fail, so nothing was checked. Add one, such as Contains, "
    "or EqualsExpected with an expected_output."
)


async def evaluate(
    cases: Cases,
    side: Side,
    sendings: Mapping[str, Sequence[Sending]],
    purse: Purse,
    results: Results,
    on_start: Callable[[Run], object],
) -> None:
    """Fill in the side's runs. A `ConfigError` stops them, since every run would meet it."""
    waiting = {name: iter(results.runs(side, name)) for name in cases.scripts}
    mistakes: list[ConfigError] = []
    run: Run

    class Lifecycle(CaseLifecycle[Any, Any, Any]):
        """The task is given only a case's inputs, so this tells it which run is under way."""

        async def setup(self) -> None:
            nonlocal run
            run = next(waiting[name_of(self.case)])

        async def teardown(self, result: ReportCase | ReportCaseFailure | None) -> None:
            if isinstance(result, ReportCase):
                _note_verdict(run, result)
            elif result and not (run.reasons or mistakes or purse.exhausted):
                run.status, run.reasons = "error", [result.error_message]
            run.output, run.reasons = cases.secrets.redact((run.output, run.reasons))

    async def task(inputs: object) -> object:
        if mistakes or purse.exhausted:
            raise Unfinished("not_run", "The comparison has stopped.")
        run.status = "stopped"  # until it has a verdict
        on_start(run)
        try:
            return await play(sendings[run.case], side, purse, run)
        except Unfinished as error:
            run.status, run.reasons = error.status, [str(error)]
            raise
        except ConfigError as error:
            mistakes.append(error)
            raise

    async with side.target.with_models():
        # One at a time, so that no run's latency or effects depend on another's.
        report = await cases.dataset.evaluate(
            task, max_concurrency=1, progress=False, repeat=results.repeat, lifecycle=Lifecycle
        )
    for mistake in mistakes:
        raise ConfigError(f"{side.app}: {mistake}")
    results.analyses[side.letter] = [each.model_dump(mode="json") for each in report.analyses]
    results.failed_analyses += [
        f"{failure.name} failed on {side.letter}: {failure.error_message}"
        for failure in report.report_evaluator_failures
    ]


def _note_verdict(run: Run, result: ReportCase) -> None:
    run.scores = {name: score.value for name, score in result.scores.items()}
    checks = {name: (each.value, each.reason) for name, each in result.assertions.items()}
    for name, score in result.scores.items():
        # TrajectoryMatch gives a score and no verdict, and a mismatch must not count as a pass.
        if score.source.name == "TrajectoryMatch":
            checks[name] = (score.value == 1, score.reason)
    run.checks = {name: passed for name, (passed, _) in checks.items()}
    run.reasons = [
        f"{name}: {reason or _reason_for(name, result)}"
        for name, (passed, reason) in checks.items()
        if not passed
    ]
    if broken := result.evaluator_failures:
        run.status = "evaluator_failed"
        run.reasons[:0] = [f"{each.name} could not judge: {each.error_message}" for each in broken]
    elif not checks:
        run.status, run.reasons = "unchecked", [_UNCHECKED]
    else:
        run.status = "failed" if run.reasons else "passed"


def _reason_for(name: str, result: ReportCase) -> str:
    """A reason for a failed check, for the evaluators that do not give one."""
    spec = result.assertions[name].source
    if spec.name in ("Equals", "EqualsExpected"):
        given = spec.args[0] if spec.args else spec.kwargs.get("value")
        expected = given if spec.name == "Equals" else result.expected_output
        return f"expected {expected!r}, and got {result.output!r}"
    return f"not met: {spec.args[0] if spec.args else spec.kwargs}"
