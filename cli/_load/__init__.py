"""`weir load`."""

import logging
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from itertools import count

import anyio

from weir.bus import BusLimits
from weir.bus.errors import ConfigError
from weir.journal import Journal

from .._models import SIMULATED, rule_of
from .._options import AppOptions, LoadOptions, TraceOptions
from .._target import Target
from .._telemetry import observed
from .._terminal import console, plain
from .driver import Driver
from .faults import Unreliable
from .local import Local
from .plan import LoadPlan
from .remote import Remote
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
    plan = LoadPlan.of(options)
    remote = None
    if options.url is None:
        target = _local(app, plan, journal)
        console(stderr=True).print(plain(f"Model: {target.model_label}", "dim"))
    else:
        target = _remote(app, plan, journal or tracing.trace or tracing.otlp)
        remote = Remote(target, options.url, app.shop)
    driver = Driver((remote or Local(target)).play, read_tasks(target, task, options.tasks))
    tallies: list[Tally] = []
    logged = count()  # a crash in every session would bury the report
    logging.getLogger("weir.bus").addFilter(lambda record: next(logged) < _MAX_LOG_RECORDS)
    if not target.is_shop:
        console(stderr=True).print(plain("The app's tools really run.", "dim"))

    async def run() -> None:
        async with (remote or target).open():
            for stage in plan.stages:
                tallies.append(Tally(stage))
                await driver.run(tallies[-1])

    with redirect_stdout(sys.stderr), observed(target.bus, tracing), suppress(KeyboardInterrupt):
        anyio.run(run)
    if remote:  # as its events name it
        specs = {id: spec for spec, id in SIMULATED.items()}
        used = ", ".join(sorted(specs.get(id, id) for id in remote.models))
        target = replace(target, model=used or "none was called")
    return report(target, plan, tallies or [Tally(plan.stages[0])], as_json)


def _local(app: AppOptions, plan: LoadPlan, journal: Journal | None) -> Target:
    if app.model is None and app.app is not None:
        app = replace(app, model="stand-in")  # never the app's own, which may be paid for
    target = Target.choose(app, BusLimits(max_sessions=plan.max_sessions), journal)
    target.require_max_sessions(plan.options.max_sessions)
    if (widest := plan.stages[-1].concurrency or 0) > (limit := target.bus.limits.max_sessions):
        raise ConfigError(
            f"{widest:,} at once is over max_sessions={limit:,}. Lower it, or to see sessions "
            "shed, use --rate."
        )
    return _with_model(target, plan)


def _remote(app: AppOptions, plan: LoadPlan, recording: object) -> Target:
    trouble = plan.trouble.latency or plan.trouble.faults
    if app.model or app.roles or app.settings or trouble or plan.options.max_sessions or recording:
        raise ConfigError(
            "With --url, the model, the journal, limits and tracing are the server's."
        )
    target = Target.choose(app)
    return replace(target, budget=_share(target, plan))


def _share(target: Target, plan: LoadPlan) -> dict[str, float]:
    return {meter: total / plan.sessions for meter, total in target.budget.items()}


def _with_model(target: Target, plan: LoadPlan) -> Target:
    share = _share(target, plan)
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
