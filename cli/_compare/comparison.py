"""`weir compare --cases`: check everything that can be checked, run each side, and report."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, redirect_stdout
from pathlib import Path

import anyio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from weir.bus.errors import ConfigError, MissingExtra

from .._app.terms import parse_budget
from .._output.terminal import console, limit_bus_log, one_line, plain
from .fitting import fit
from .options import CompareOptions
from .purse import Purse
from .report import report
from .results import Results, Run
from .sides import choose_sides, require_budget

try:
    from .cases import load_cases
    from .evaluation import evaluate
    from .judges import appoint_judges, judge_specs
except ImportError as error:
    raise MissingExtra("evals", error) from None

_MAX_REPEAT = 1_000


def compare_cases(path: Path, options: CompareOptions) -> bool:
    """Run the comparison, and return whether every side finished and passed enough of its runs."""
    # Redirected, so that a print in the user's app cannot spoil --json.
    with redirect_stdout(sys.stderr):
        comparison, mistake = _Comparison(path, options), None
        results, notes = comparison.results, console(stderr=True)
        for note in comparison.notes():
            notes.print(plain(note, "yellow"), soft_wrap=True)
        limit_bus_log()
        try:
            with notes.status("Starting") as status:
                anyio.run(comparison.run, lambda run: status.update(one_line(_label(run))))
        except KeyboardInterrupt:
            results.stopped = "The comparison was interrupted."
        except ConfigError as error:
            results.stopped = comparison.cases.secrets.redact_text(str(error))
            mistake = ConfigError(results.stopped)
    # Runs that have been paid for are reported even if a later side turns out to be set up wrongly.
    if not mistake or any(run.finished for run in results.runs()):
        report(results, options.json)
    if mistake:
        raise mistake
    return not results.problems()


class _Comparison:
    def __init__(self, path: Path, options: CompareOptions) -> None:
        repeat, min_pass, timeout = _checked_numbers(options)
        self.purse = Purse(parse_budget(options.budget))
        self.cases = cases = load_cases(path)
        tracers = _record_spans()
        self.sides = choose_sides(options, judge_specs(cases))
        if not self.purse.limits:
            require_budget(self.sides, len(cases.scripts) * repeat)
        self.judges = appoint_judges(cases, options.base_url, self.purse, timeout)
        try:
            self.sendings = {
                side: {name: list(fit(script, side)) for name, script in cases.scripts.items()}
                for side in self.sides
            }
        except ConfigError as error:
            raise ConfigError(cases.secrets.redact_text(str(error))) from None
        for side in self.sides:
            side.target.bus.observe(tracers, record="prompts")  # for checks of tools' arguments
        spending = {judge.spec: judge.spending for judge in self.judges}
        self.results = Results(self.sides, list(cases.scripts), repeat, min_pass, judges=spending)

    def notes(self) -> list[str]:
        notes = list(self.cases.warnings())
        own = [side for side in self.sides if not side.target.is_shop]
        if runs := sum(len(self.results.runs(side)) for side in own):
            each = f"each of these {runs:,} runs" if runs > 1 else "this run"
            notes.append(f"Your tools really run, irreversible ones too, in {each}.")
        return notes

    async def run(self, on_start: Callable[[Run], object]) -> None:
        for side in self.sides:
            async with side.target.with_models():
                pass  # so that a missing key is found before another side has spent anything
        async with AsyncExitStack() as stack:
            for judge in self.judges:
                await stack.enter_async_context(judge)
            for side, sendings in self.sendings.items():
                await evaluate(self.cases, side, sendings, self.purse, self.results, on_start)
                if self.purse.exhausted:
                    self.results.stopped = self.purse.exhausted
                    return


def _label(run: Run) -> str:
    return f"{run.side}: {run.case}"


def _checked_numbers(options: CompareOptions) -> tuple[int, float, float]:
    repeat = 1 if options.repeat is None else options.repeat
    min_pass = 1.0 if options.min_pass is None else options.min_pass
    timeout = 600.0 if options.timeout is None else options.timeout
    if options.tasks:
        raise ConfigError("--task picks one of the shop's fixed tasks. Leave it out with --cases.")
    if not 1 <= repeat <= _MAX_REPEAT:
        raise ConfigError(f"--repeat is {repeat}. Use a number from 1 to {_MAX_REPEAT:,}.")
    if not 0 <= min_pass <= 1:
        raise ConfigError(f"--min-pass is {min_pass:g}. Use a share from 0 to 1, such as 0.9.")
    if not 0 < timeout < math.inf:
        raise ConfigError(f"--timeout is {timeout}. Use a finite number of seconds, above zero.")
    return repeat, min_pass, timeout


def _record_spans() -> trace.TracerProvider:
    """pydantic-evals reads spans from the global provider, which can be set only once.

    It is set before any app is imported, so that prompts cannot reach an app's own collector.
    The spans stay in this process, so the settings that thin out or turn off tracing do not apply.
    """
    os.environ.pop("OTEL_SDK_DISABLED", None)
    trace.set_tracer_provider(TracerProvider(sampler=ALWAYS_ON, shutdown_on_exit=False))
    return trace.get_tracer_provider()
