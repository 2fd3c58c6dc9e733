"""Takeover time and throughput on Temporal. Every process runs on this machine (Linux only)."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx

from tests import servers

TAKEOVER_S = 3
SESSIONS = 100


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")


def takeover(processes: servers.Processes, temporal: object, common: list[object]) -> float:
    """From the kill of the worker that has a session, until the other has it."""
    app, waiting = ["--app", "tests.service.desk:app"], processes.folder / "waiting"
    api = processes.weir("serve", "--port", 0, "--takeover", TAKEOVER_S, *app, *common)
    workers = {w.pid: w for w in (processes.weir("worker", *app, *common) for _ in range(2))}

    def holder() -> int:
        return int(waiting.read_text() or 0) if waiting.exists() else 0

    httpx.post(f"{api.url}/sessions", json={"request": {"do": "hold"}}, trust_env=False)
    first = servers.until(holder)
    time.sleep(1)
    workers[first].kill()
    began = time.monotonic()
    servers.until(lambda: holder() not in (0, first))
    return time.monotonic() - began


def throughput(
    processes: servers.Processes,
    temporal: subprocess.Popen,
    common: list[object],
    count: int,
    slots: int,
    latency: float,
) -> float:
    options = ["--shop", "shop.db", "--concurrency", slots, "--latency", latency]
    api = processes.weir("serve", "--port", 0, *common)
    workers = [processes.weir("worker", *options, *common) for _ in range(count)]
    parts = {"workers": workers, "API": [api], "Temporal": [temporal]}
    before = {name: sum(cpu_s(p.pid) for p in group) for name, group in parts.items()}
    load = [Path(sys.executable).with_name("weir"), "load", "--url", api.url, "--shop", "shop.db"]
    load += ["--sessions", str(SESSIONS), "--concurrency", str(2 * slots * count), "--json"]
    report = json.loads(
        subprocess.check_output(load, cwd=processes.folder, stderr=subprocess.DEVNULL)
    )
    assert report["orders"] == {"right": SESSIONS}
    used = {name: sum(cpu_s(p.pid) for p in group) - before[name] for name, group in parts.items()}
    costs = ", ".join(f"{name} {seconds / SESSIONS * 1000:.0f}" for name, seconds in used.items())
    rate = report["sessions_per_s"]
    print(f"{count} × {slots} slots, {latency} s a call: {rate:.1f}/s. CPU ms a session: {costs}")
    return rate


def main() -> None:
    print("The model is simulated.")
    os.environ |= {"WEIR_JOURNAL_KEY": "k" * 32, "PYTHONPATH": os.getcwd()}
    with servers.postgres() as postgres:

        def fresh(measure, *arguments):
            with tempfile.TemporaryDirectory() as folder, servers.Processes(Path(folder)) as group:
                temporal = group.temporal(port := servers.free_port())
                common = ["--temporal", f"127.0.0.1:{port}"]
                common += ["--journal", servers.new_database(postgres)]
                return measure(group, temporal, common, *arguments)

        for slots, latency in ((5, 0.2), (25, 0)):
            rates = [fresh(throughput, count, slots, latency) for count in (1, 2)]
            print(f"Two workers against one: {rates[1] / rates[0]:.2f}")
        times = [fresh(takeover) for _ in range(5)]
        print(f"--takeover {TAKEOVER_S} takes {median(times):.1f} s, at most {max(times):.1f} s")


main()
