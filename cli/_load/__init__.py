"""`weir load`."""

import logging
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from itertools import count

import anyio

from weir.bus import BusLimits, ConfigError
from weir.journal import Journal

from .._options import AppOptions, LoadOptions, TraceOptions
from .._target import SIMULATED, Target, rule_of
from .._telemetry import observed
from .._terminal import console, plain
from .driver import Driver
from .faults import Unreliable
from .plan import Plan
from .report import report
from .tally import Tally
from .tasks import read_tasks

_MAX_LOG_RECORDS = 3


def run_load(
    task: str | None,
    app: AppOptions,
    options: LoadOptions,
    journal: Journal | None,
    tracing: TraceOptions,
    as_json: bool,
) -> bool:
    """Whether the test ran to its end, and within its thresholds."""
    plan = Plan.of(options)
    if app.model is None and app.app is not None:
        app = replace(app, model="stand-in")  # never the app's own, which may be paid for
    target = Target.choose(app, BusLimits(max_sessions=plan.max_sessions), journal)
    if options.max_sessions not in (None, target.bus.limits.max_sessions):
        raise ConfigError("This app brings its own Bus. Set max_sessions in its BusLimits.")
    if (widest := plan.stages[-1].concurrency or 0) > (limit := target.bus.limits.max_sessions):
        raise ConfigError(
            f"{widest:,} at once is over max_sessions={limit:,}. Lower it, or to see sessions "
            "shed, use --rate."
        )
    target = _with_model(target, plan)
    driver = Driver(target, read_tasks(target, task, options.tasks))
    tallies: list[Tally] = []
    logged = count()  # a crash in every session would bury the report
    logging.getLogger("weir.bus").addFilter(lambda record: next(logged) < _MAX_LOG_RECORDS)
    console(stderr=True).print(plain(f"Model: {target.model_label}", "dim"))
    if not target.is_shop:
        console(stderr=True).print(plain("The app's tools really run.", "dim"))

    async def run() -> None:
        async with target.open():
            for stage in plan.stages:
                tallies.append(Tally(stage))
                await driver.run(tallies[-1])

    with redirect_stdout(sys.stderr), observed(target.bus, tracing), suppress(KeyboardInterrupt):
        anyio.run(run)
    return report(target, plan, tallies or [Tally(plan.stages[0])], as_json)


def _with_model(target: Target, plan: Plan) -> Target:
    share = {meter: total / plan.sessions for meter, total in target.budget.items()}
    target = replace(
        target, budget=share, model_timeout=plan.model_timeout, files_keep_models=False
    )
    if target.model in SIMULATED:
        model = Unreliable(rule_of(target.model), SIMULATED[target.model], plan.trouble)
        return replace(target, simulation=model)
    if plan.trouble.latency or plan.trouble.faults:
        raise ConfigError("--latency and --faults are for a simulated model. Leave them out.")
    if not (share or target.is_local):
        raise ConfigError(
            f"{target.model} may charge for each of these {plan.sessions:,} sessions. Say what "
            "the whole test may spend, as in --budget dollars=5, or use --model stand-in."
        )
    return target
