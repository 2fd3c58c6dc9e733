"""Running a load test's stages, in this process or in several, and reporting on them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._output.terminal import console, plain
from .._wire import WireServer
from .caveats import Setting
from .crew import crew_of
from .generator import Generator, LoadTest, RunStage
from .plan import Share
from .report import progress, report
from .tally import Tally

_SERVER_DIED = "the wire server died."


def run_load(test: LoadTest, as_json: bool) -> bool:
    """Run a load test, and return whether it finished within its thresholds."""
    plan, notes = test.plan, console(stderr=True)
    generator = Generator(test, Share(0, plan.users.processes))
    if plan.options.url is None:
        notes.print(plain(f"Model: {generator.target.model_label}", "dim"))
    if not generator.target.is_shop:
        notes.print(plain("The app's tools really run.", "dim"))
    stages = _Stages(generator)
    with suppress(KeyboardInterrupt), plan.provider.serving(generator.target) as stages.server:
        if plan.users.processes == 1:
            generator.run(stages.server, stages.alone)
        else:
            stages.with_a_crew()
    tallies = stages.tallies or [Tally(plan.stages[0], plan.stages[0].sessions)]
    setting = Setting.of(generator, {id for tally in tallies for id in tally.models})
    return report(setting, plan, tallies, stages.mishaps, as_json)


class _Stages:
    """Runs the stages in turn. If they are stopped early, `tallies` has the figures so far."""

    def __init__(self, generator: Generator) -> None:
        self.tallies: list[Tally] = []
        self.mishaps: list[str] = []
        self.server: WireServer | None = None
        self._generator, self._plan = generator, generator.test.plan

    async def alone(self, run: RunStage) -> None:
        for stage in self._plan.stages:
            with self._stage(tally := self._generator.tally_for(stage)), progress() as show:
                await run(tally, show)

    def with_a_crew(self) -> None:
        with crew_of(self._plan.users.processes) as crew:
            try:
                crew.start(self._generator.test, self.server)
                for stage in self._plan.stages:
                    if crew.mishaps:
                        break
                    with self._stage(crew.tally(stage)):
                        try:
                            with progress() as show:
                                crew.run(stage, show)
                        except KeyboardInterrupt:
                            crew.stop()
                            raise
                        finally:
                            self.tallies[-1] = crew.tally(stage)
            finally:
                self.mishaps += crew.mishaps
                crew.stop()

    @contextmanager
    def _stage(self, tally: Tally) -> Iterator[None]:
        self.tallies.append(tally)
        try:
            yield
        finally:
            if self.server:
                self.tallies[-1].server = self.server.figures()
                if self.tallies[-1].server is None and _SERVER_DIED not in self.mishaps:
                    self.mishaps.append(_SERVER_DIED)
