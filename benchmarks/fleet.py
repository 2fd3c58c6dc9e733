"""A served purchase on Temporal: its cost against the last release, a second worker, a takeover.

Every process runs on this machine (Linux only). Name `cost`, `threads`, `workers` or `takeover` to
run one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx
import psycopg

from tests import servers

from . import released

TAKEOVER_S = 3
SESSIONS, ROUNDS = 100, 3


def stat_of(pid: int | str) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_s(pid: int) -> float:
    """With its children, since PostgreSQL has one for each connection."""
    ticks = sum(map(int, stat_of(pid)[11:15]))
    for other in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has just ended
            fields = stat_of(other)
            ticks += sum(map(int, fields[11:13])) if int(fields[1]) == pid else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def thread_shares(pid: int) -> str:
    """Of a process's CPU time. Python's threads are named as the process is."""
    ticks: Counter[str] = Counter()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        name = "event loop" if thread.name == str(pid) else (thread / "comm").read_text().strip()
        ticks[name] += sum(map(int, stat_of(f"{pid}/task/{thread.name}")[11:13]))
    return ", ".join(f"{name} {count / ticks.total():.0%}" for name, count in ticks.most_common())


def resident_mib(pid: int, *, peak: bool = False) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:" if peak else "VmRSS:")[2].split()[0]) / 1024


class Deployment:
    """Processes on a journal of their own. `parts` has their ids, by what they are."""

    def __init__(self, processes: servers.Processes, postgres: str, env: Mapping[str, str]) -> None:
        self.processes = processes
        self.journal = servers.new_database(postgres)
        self.options = ["--journal", self.journal]
        self.env = {"WEIR_JOURNAL_KEY": "k" * 32, **env}
        with psycopg.connect(self.journal) as connection:
            self.parts = {"PostgreSQL": [int(stat_of(connection.info.backend_pid)[1])]}

    def start(self, part: str, *arguments: object) -> subprocess.Popen:
        process = self.processes.weir(*arguments, *self.options, **self.env, PGAPPNAME=part)
        self.parts.setdefault(part, []).append(process.pid)
        return process

    def start_temporal(self) -> None:
        self.parts["Temporal"] = [self.processes.temporal(port := servers.free_port()).pid]
        self.options += ["--temporal", f"127.0.0.1:{port}"]

    def start_fleet(self, workers: int, slots: int, latency: float) -> str:
        """Returns the address of the API."""
        self.start_temporal()
        for _ in range(workers):
            options = ["--shop", "shop.db", "--concurrency", slots, "--latency", latency]
            self.start("worker", "worker", *options)
        return self.start("API", "serve", "--port", 0).url

    def sql(self, statement: str) -> list[tuple]:
        with psycopg.connect(self.journal) as connection:
            return connection.execute(statement).fetchall()

    def buy(self, url: str, at_once: int, sessions: int = SESSIONS) -> dict[str, float]:
        """Check every order. Returns sessions a second, and what a session adds to each meter."""
        load = [Path(sys.executable).with_name("weir"), "load", "--url", url, "--shop", "shop.db"]
        load += ["--sessions", str(sessions), "--concurrency", str(at_once), "--json"]
        before, folder, env = self._meters(), self.processes.folder, os.environ | self.env
        report = json.loads(subprocess.run(load, cwd=folder, env=env, capture_output=True).stdout)
        assert report["orders"] == {"right": sessions}, report
        used = {name: (now - before[name]) / sessions for name, now in self._meters().items()}
        return {"a second": report["sessions_per_s"], **used}

    def describe(self, rounds: list[dict[str, float]]) -> str:
        usual = {name: median(each[name] for each in rounds) for name in rounds[0]}
        costs = ", ".join(f"{part} {usual[part]:.1f}" for part in reversed(self.parts))
        return (
            f"{usual['a second']:.1f} a second. A session takes ms of CPU: {costs}. It makes "
            f"{usual['commits']:.1f} commits, {usual['log']:.0f} KiB of log and "
            f"{usual['tables']:.0f} KiB of tables."
        )

    def footprint(self) -> str:
        connected = "SELECT application_name, count(*) FROM pg_stat_activity "
        held = dict(self.sql(f"{connected} WHERE datname = current_database() GROUP BY 1"))
        return " ".join(
            f"Each {part} holds {median(map(resident_mib, pids)):.0f} MiB "
            f"and {held[part] / len(pids):g} connections."
            for part, pids in self.parts.items()
            if part in held
        )

    def _meters(self) -> dict[str, float]:
        [stored] = self.sql(
            "SELECT txid_current(), (pg_current_wal_lsn() - '0/0') / 1024, "
            "pg_database_size(current_database()) / 1024"
        )
        meters = dict(zip(("commits", "log", "tables"), map(float, stored), strict=True))
        return meters | {part: sum(map(cpu_s, pids)) * 1000 for part, pids in self.parts.items()}


@contextmanager
def deployed(postgres: str, path: Path = released.ROOT) -> Iterator[Deployment]:
    """`path` is that of this checkout, or of the release."""
    with tempfile.TemporaryDirectory() as folder, servers.Processes(Path(folder)) as processes:
        yield Deployment(processes, postgres, {"PYTHONPATH": str(path)})


def cost(postgres: str) -> None:
    print(f"One worker with 25 slots and instant calls, {ROUNDS} rounds of {SESSIONS} sessions")
    with deployed(postgres, released.checkout()) as old, deployed(postgres) as new:
        urls = {side: side.start_fleet(1, 25, 0) for side in (old, new)}
        for side, url in urls.items():
            side.buy(url, 25, 25)  # to warm up
        rounds = [{side: side.buy(url, 50) for side, url in urls.items()} for _ in range(ROUNDS)]
        for name, side in ((released.VERSION, old), ("This checkout", new)):
            print(f"  {name}: {side.describe([each[side] for each in rounds])} {side.footprint()}")
        for part in ("worker", "API", "PostgreSQL"):
            ratio = median(each[new][part] / each[old][part] for each in rounds)
            print(f"  The CPU time of the {part} is {ratio:.2f} of the release's.")


def threads(postgres: str) -> None:
    with deployed(postgres) as fleet:
        fleet.buy(fleet.start_fleet(1, 25, 0), 50, 4 * SESSIONS)
        print(f"A worker's CPU time, by thread: {thread_shares(*fleet.parts['worker'])}")


def workers(postgres: str) -> None:
    for slots, latency in ((5, 0.2), (25, 0)):
        print(f"{slots} slots a worker, {latency} s a call")
        rates = []
        for count in (1, 2):
            with deployed(postgres) as fleet:
                url, at_once = fleet.start_fleet(count, slots, latency), 2 * slots * count
                result = fleet.buy(url, at_once, 4 * at_once)
                print(f"  With {count}: {fleet.describe([result])}")
                rates.append(result["a second"])
        print(f"  Two workers against one: {rates[1] / rates[0]:.2f}")


def takeover(postgres: str) -> None:
    times = []
    for _ in range(3):
        with deployed(postgres) as fleet:
            times.append(_seconds_to_take_over(fleet))
    print(f"--takeover {TAKEOVER_S} takes {median(times):.1f} s, at most {max(times):.1f} s")


def _seconds_to_take_over(fleet: Deployment) -> float:
    """From the kill of the worker that has a session, until the other has it."""
    app, waiting = ["--app", "tests.service.desk:app"], fleet.processes.folder / "waiting"
    fleet.start_temporal()
    api = fleet.start("API", "serve", "--port", 0, "--takeover", TAKEOVER_S, *app)
    both = {w.pid: w for w in (fleet.start("worker", "worker", *app) for _ in range(2))}

    def holder() -> int:
        return int(waiting.read_text() or 0) if waiting.exists() else 0

    httpx.post(f"{api.url}/sessions", json={"request": {"do": "hold"}}, trust_env=False)
    first = servers.until(holder)
    time.sleep(1)
    both[first].kill()
    began = time.monotonic()
    servers.until(lambda: holder() not in (0, first))
    return time.monotonic() - began


if __name__ == "__main__":
    print("The model is simulated.")
    measures = {measure.__name__: measure for measure in (cost, threads, workers, takeover)}
    with servers.postgres() as server:
        for name in sys.argv[1:] or measures:
            measures[name](server)
