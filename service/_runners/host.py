"""The sessions that one process runs: each has a runner, which is told of new commands."""

from collections.abc import Mapping

from weir.bus import Bus

from .._commands.changes import Changes
from .._commands.notes import journal_of
from .session import Rest, SessionRunner


class Host:
    """Runs sessions in this process.

    `lease` is in seconds. With 0 no lease is taken, as when Temporal decides who runs a session.
    """

    def __init__(self, bus: Bus, labels: Mapping[str, str], *, lease: float) -> None:
        self.journal = journal_of(bus)
        self.journal._store.leases.seconds = lease
        self._bus = bus
        self._labels = {**labels, "service": bus.actors[0].name}
        self._additions = Changes(self.journal, "additions", wake_on_failure=False)
        self._runners: dict[str, SessionRunner] = {}

    async def run(self, id: str, *, attempt: int, cancel: bool = False) -> Rest:
        """Run a session to rest. Raises `Fenced` if another process has it, or takes it."""
        self._runners[id] = runner = SessionRunner(self._bus, id, self._labels, attempt)
        runner.notify(cancel=cancel)
        try:
            # Any server can add a command, so the runner learns of it by watching the journal.
            with self._additions.watch(id, runner.notify):
                return await runner.run()
        finally:
            del self._runners[id]

    def notify(self, id: str, *, cancel: bool = False) -> None:
        if runner := self._runners.get(id):
            runner.notify(cancel=cancel)

    async def close(self) -> None:
        await self._additions.close()
