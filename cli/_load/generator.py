"""One generator of load: the app or a server's client, and its share of the sessions."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import partial

import anyio

from weir.bus import BusLimits
from weir.bus.errors import ConfigError

from .._app.journal import open_journal
from .._app.models import SIMULATED
from .._app.target import Target
from .._app.telemetry import observed
from .._options import AppOptions, TraceOptions
from .._output.terminal import limit_bus_log
from .._process import allow_many_files
from .._wire import WireServer
from .driver import Driver
from .local import LocalVisit
from .plan import LoadPlan, Share, Stage
from .remote import Remote, RemoteVisit
from .tally import Tally
from .tasks import read_tasks
from .user import Users

RunStage = Callable[[Tally, Callable[[Tally], None]], Awaitable[None]]
"""Plays a tally's stage, records it in the tally, and calls the function to show progress."""


@dataclass(frozen=True)
class LoadTest:
    """All that the command was given, from which any process can set up the same test."""

    task: str | None
    app: AppOptions
    plan: LoadPlan
    journal: str | None
    tracing: TraceOptions


class Generator:
    """One process's part of a load test. The constructor checks the test, and runs nothing."""

    def __init__(self, test: LoadTest, share: Share) -> None:
        self.test, self._share = test, share
        target = _local(test, share) if test.plan.options.url is None else _remote(test)
        each = {meter: total / test.plan.sessions for meter, total in target.budget.items()}
        self.target = replace(target, budget=each)
        self.tasks = read_tasks(target, test.task, test.plan.options.tasks)

    def tally_for(self, stage: Stage) -> Tally:
        return Tally(stage, self._share.count(stage))

    def run(self, server: WireServer | None, lead: Callable[[RunStage], Awaitable[None]]) -> None:
        """Opens the app, and lets `lead` say when each stage runs. Ctrl-C ends it quietly."""
        plan, index = self.test.plan, self._share.index
        target = plan.provider.given_to(self.target, server, index)
        remote = (
            Remote(target, url, self.test.app.shop)
            if (url := plan.options.url) is not None
            else None
        )
        visit = partial(RemoteVisit, remote) if remote else partial(LocalVisit, target)
        driver = Driver(Users(visit, plan, index).play, self.tasks, self._share)
        limit_bus_log()
        allow_many_files()

        async def run() -> None:
            async with (remote or target).open():
                await lead(driver.run)

        with (
            redirect_stdout(sys.stderr),
            observed(target.bus, self.test.tracing),
            suppress(KeyboardInterrupt),
        ):
            anyio.run(run)


def _local(test: LoadTest, share: Share) -> Target:
    app, plan = test.app, test.plan
    if app.model is None and app.app is not None:
        app = replace(app, model="stand-in")  # never the app's own, which may be paid for
    limits = BusLimits(max_sessions=share.of(plan.max_sessions))
    target = Target.choose(app, limits, open_journal(test.journal))
    target.require_max_sessions(plan.options.max_sessions and limits.max_sessions)
    widest, limit = plan.stages[-1].concurrency or 0, target.bus.limits.max_sessions
    if share.of(widest) > limit or widest > plan.max_sessions:
        limit = plan.max_sessions if widest > plan.max_sessions else limit
        raise ConfigError(
            f"{widest:,} at once is over max_sessions={limit:,}. Lower it, or to see sessions "
            "shed, use --rate."
        )
    if test.tracing.trace and share.among > 1:
        raise ConfigError("--trace is one process's file. Leave out --processes, or use --otlp.")
    plan.provider.check(target)
    if not (target.model in SIMULATED or target.budget or target.is_local):
        raise ConfigError(
            f"{target.model} may charge for each of these {plan.sessions:,} sessions. Say what "
            "the whole test may spend, as in --budget dollars=5, or use --model stand-in."
        )
    return replace(target, model_timeout=plan.model_timeout, files_keep_models=False)


def _remote(test: LoadTest) -> Target:
    app, plan = test.app, test.plan
    if plan.provider.wire:
        raise ConfigError("With --url, the model is the server's. Give --wire to `weir serve`.")
    model = app.model or app.roles or app.settings or plan.provider.is_asked_for
    recording = test.journal or test.tracing.trace or test.tracing.otlp
    if model or plan.options.max_sessions or recording:
        raise ConfigError(
            "With --url, the model, the journal, limits and tracing are the server's."
        )
    return Target.choose(app)
