"""The process of one generator in a crew."""

import os
import pickle
import sys
from contextlib import suppress
from functools import partial
from typing import BinaryIO

import anyio

from weir.bus._internal import first_cause
from weir.bus.errors import ConfigError, JournalError

from .._output.terminal import log_to_terminal
from .crew import Job, News
from .generator import Generator, RunStage


class _Member:
    def __init__(self, orders: int, news: BinaryIO) -> None:
        self._orders, self._news = orders, news

    def work(self) -> None:
        try:
            with open(self._orders, "rb", closefd=False) as orders:
                job: Job = pickle.load(orders)
            generator = Generator(job.test, job.share)
            generator.run(job.server, partial(self._lead, generator))
        except (ConfigError, JournalError) as error:
            self._tell(News(mistake=str(error)))

    async def _lead(self, generator: Generator, run: RunStage) -> None:
        go = anyio.Semaphore(0)

        async def obey() -> None:
            while await anyio.to_thread.run_sync(os.read, self._orders, 1, abandon_on_cancel=True):
                go.release()
            tasks.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(obey)
                self._tell(News(idle=True))
                for stage in generator.test.plan.stages:
                    await go.acquire()
                    tally = generator.tally_for(stage)
                    try:
                        await run(tally, lambda tally: self._tell(News(tally)))
                    finally:
                        self._tell(News(tally))
                    self._tell(News(idle=True))
        except ExceptionGroup as errors:
            raise first_cause(errors) from None

    def _tell(self, news: News) -> None:
        with suppress(OSError):  # nobody is listening any more
            self._news.write(pickle.dumps(news))
            self._news.flush()


def _main() -> None:
    """Move the pipes off standard input and output, so that the app's own I/O cannot touch them."""
    orders, news = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    log_to_terminal()
    with suppress(BrokenPipeError, EOFError), open(news, "wb") as output:
        _Member(orders, output).work()


if __name__ == "__main__":
    _main()
