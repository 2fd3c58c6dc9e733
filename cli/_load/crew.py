"""A crew: several load generators, each in its own process, which begin every stage together.

A generator is sent its `Job` on standard input, and then one byte to start each stage. It sends
back `News`. It stops when its input closes, which happens however this process ends.
"""

import pickle
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, Queue
from threading import Thread

from weir.bus.errors import ConfigError

from .._wire import WireServer, child_process
from .generator import LoadTest
from .plan import Share, Stage
from .tally import Tally

_START_S, _STOP_S = 300.0, 60.0
_POLL_S = 0.25


@dataclass(frozen=True)
class Job:
    test: LoadTest
    share: Share
    server: WireServer | None


@dataclass(frozen=True)
class News:
    """A generator's report. If it is `idle`, its last tally is final and it awaits a stage.

    `mistake` is the text of a configuration error, which ends the test.
    """

    tally: Tally | None = None
    idle: bool = False
    mistake: str = ""


class Crew:
    def __init__(self, processes: list["subprocess.Popen[bytes]"]) -> None:
        self.mishaps: list[str] = []
        self._processes = processes
        self._news: Queue[tuple[int, News | None]] = Queue()
        self._busy, self._ended = set(range(len(processes))), set[int]()
        self._tallies: dict[int, Tally] = {}
        self._stopping = False

    def start(self, test: LoadTest, server: WireServer | None) -> None:
        for index, process in enumerate(self._processes):
            _send(process, pickle.dumps(Job(test, Share(index, len(self._processes)), server)))
            Thread(target=self._listen, args=[index], daemon=True).start()
        if not self._wait_until(lambda: not self._busy, _START_S):
            raise ConfigError(f"The app did not open in every process within {_START_S:.0f} s.")

    def run(self, stage: Stage, show: Callable[[Tally], None]) -> None:
        """A stage has no time limit, since each of its turns has one."""
        self._busy, self._tallies = set(range(len(self._processes))), {}
        for process in self._processes:
            _send(process, b"\n")
        while not self._wait_until(lambda: not self._busy, _POLL_S):
            show(self.tally(stage))

    def tally(self, stage: Stage) -> Tally:
        return Tally.merged(stage, list(self._tallies.values()))

    def stop(self) -> None:
        """Stop the generators, and wait while each sends its last tally and closes its app."""
        self._ask_to_stop()
        self._wait_until(lambda: len(self._ended) == len(self._processes), _STOP_S)

    def _ask_to_stop(self) -> None:
        self._stopping = True
        for process in self._processes:
            if process.stdin:
                with suppress(OSError):
                    process.stdin.close()

    def _wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            with suppress(Empty):
                self._take(*self._news.get(timeout=_POLL_S))
        return condition()

    def _take(self, index: int, news: News | None) -> None:
        if news is None or news.idle:
            self._busy.discard(index)
        if news is None:
            self._ended.add(index)
            if not self._stopping:
                status = self._processes[index].wait(_STOP_S)
                self.mishaps.append(f"generator {index + 1} died, with exit status {status}.")
                self._ask_to_stop()  # the others would go on to measure a lighter load
        elif news.mistake and not self._stopping:
            self._ask_to_stop()
            raise ConfigError(news.mistake)
        elif news.tally:
            self._tallies[index] = news.tally

    def _listen(self, index: int) -> None:
        with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
            while output := self._processes[index].stdout:
                self._news.put((index, pickle.load(output)))
        self._news.put((index, None))


@contextmanager
def crew_of(size: int) -> Iterator[Crew]:
    with ExitStack() as stack:
        module = f"{__package__}.member"
        yield Crew([stack.enter_context(child_process(module)) for _ in range(size)])


def _send(process: "subprocess.Popen[bytes]", data: bytes) -> None:
    if process.stdin:
        with suppress(OSError, ValueError):  # its death is noticed on its output
            process.stdin.write(data)
            process.stdin.flush()
