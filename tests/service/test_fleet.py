"""A real Temporal server, real PostgreSQL, the API and workers, each a process of its own."""

import base64
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import httpx
import pytest

from tests.journal.support import KEY, sql
from tests.servers import free_port, new_database, program, until
from tests.service import desk
from tests.service.conftest import DESK, ROOT, events_in, payments, post, serving
from weir.bus import Bus
from weir.journal import Journal
from weir.service import Service, worker
from weir.shopsite._shop_file import FiledShop

pytestmark = [pytest.mark.external, pytest.mark.timeout(400)]


class Fleet:
    def __init__(self, processes, postgres):
        self.processes, self.port, self.journal = processes, free_port(), new_database(postgres)
        self.address = f"127.0.0.1:{self.port}"
        self.temporal = processes.temporal(self.port)

    def api(self, *arguments):
        process = self._weir("serve", "--port", 0, "--takeover", 3, *arguments)
        self.client = httpx.Client(base_url=process.url, trust_env=False, timeout=70)
        self.client.headers["Connection"] = "close"
        return process

    def worker(self, *arguments):
        return self._weir("worker", *arguments)

    def state(self, session):
        return self.client.get(f"/sessions/{session}?wait=60").json()

    def cancel(self, session):
        command = ["temporal", "workflow", "cancel", "-w", session, "--address", self.address]
        subprocess.run(command, check=True)

    def history(self, session):
        command = ["temporal", "workflow", "show", "-w", session, "--address", self.address]
        return subprocess.run(
            [*command, "-o", "json"], capture_output=True, text=True, check=True
        ).stdout

    def _weir(self, *arguments):
        return self.processes.weir(
            *arguments, "--temporal", self.address, "--journal", self.journal
        )


@pytest.fixture
def fleet(processes, postgres, monkeypatch):
    monkeypatch.setenv("WEIR_JOURNAL_KEY", KEY)
    return Fleet(processes, postgres)


def holder():
    return until(lambda: Path("waiting").exists() and int(Path("waiting").read_text() or 0))


def test_200_sessions_place_one_order_each_while_a_worker_is_killed(fleet):
    api = fleet.api()
    victim, _ = (
        fleet.worker("--shop", "shop.db", "--latency", 0.05, "--concurrency", 20) for _ in "ab"
    )
    weir, options = Path(sys.executable).with_name("weir"), ["--sessions", 200, "--concurrency", 50]
    load = fleet.processes.start(
        weir, "load", "--url", api.url, "--shop", "shop.db", "--json", *options
    )
    done = "SELECT count(*) FROM weir_sessions WHERE status = 'done'"
    until(lambda: sql(fleet.journal, done)[0][0] >= 50, 200)
    running = sql(fleet.journal, "SELECT id FROM weir_sessions WHERE status = 'running'")
    victim.kill()
    assert load.wait(300) == 0, load.log.read_text()
    report = json.loads("{" + load.log.read_text().partition("{")[2])
    assert (report["succeeded"], report["orders"]) == (200, {"right": 200})
    assert any("TIMEOUT_TYPE_HEARTBEAT" in fleet.history(session) for (session,) in running)


def test_a_worker_calls_its_simulated_model_over_the_wire(fleet):
    api = fleet.api()
    fleet.worker("--shop", "shop.db", "--wire", "anthropic", "--reply-tokens", 20)
    weir, options = Path(sys.executable).with_name("weir"), ["--sessions", 4, "--json"]
    load = fleet.processes.start(weir, "load", "--url", api.url, "--shop", "shop.db", *options)
    assert load.wait(120) == 0, load.log.read_text()
    report = json.loads("{" + load.log.read_text().partition("{")[2])
    assert (report["orders"], report["wire_included"]) == ({"right": 4}, True)


def test_a_worker_that_is_frozen_replaced_and_thawed_makes_no_second_payment(fleet):
    fleet.api(*DESK)
    workers = {worker.pid: worker for worker in (fleet.worker(*DESK), fleet.worker(*DESK))}
    session = post(fleet.client, "hold", wait=0).json()["session"]
    (frozen := workers.pop(holder())).send_signal(signal.SIGSTOP)
    Path("go").touch()  # so it goes straight for the payment when it thaws
    assert fleet.state(session)["status"] == "done"
    frozen.send_signal(signal.SIGCONT)
    until(lambda: "resumed elsewhere" in frozen.log.read_text())
    workers.popitem()[1].kill()
    again = post(fleet.client, "x", f"/sessions/{session}/messages", wait=60)
    assert (again.json()["reply"]["text"][:4], payments()) == ("2: x", [session])


def test_a_cancellation_outlives_the_worker_that_it_was_meant_for(fleet):
    fleet.api(*DESK)
    workers = {worker.pid: worker for worker in (fleet.worker(*DESK), fleet.worker(*DESK))}
    session = post(fleet.client, "hold", wait=0).json()["session"]
    workers[holder()].kill()
    state = fleet.client.post(f"/sessions/{session}/cancel?wait=30").json()
    assert state["error"]["type"] == "Cancelled"


def test_an_approval_after_every_process_has_restarted_finishes_its_session(fleet):
    def start():
        worker = fleet.worker("--shop", "shop.db", "--trace", f"{time.time_ns()}.json")
        return [fleet.api("--pin", "approve_over=10"), worker, fleet.temporal]

    api, worker, temporal = start()
    trace = {"traceparent": f"00-{'7' * 32}-{'3' * 16}-01"}
    waiting = post(fleet.client, {"text": "Buy headphones"}, wait=60, headers=trace).json()
    session, [question] = waiting["session"], waiting["questions"]
    until(lambda: "ACTIVITY_TASK_COMPLETED" in fleet.history(session))
    for process in (api, worker, temporal):
        process.kill()
        process.wait()
    fleet.temporal = fleet.processes.temporal(fleet.port)
    start()
    url = f"/sessions/{session}/questions/{question['id']}?wait=60"
    state = fleet.client.post(url, json={"decision": "approve"}).json()
    assert (state["status"], state["trace_id"], state["spent"]["model_calls"]) == (
        "done",
        "7" * 32,
        11,
    )
    assert [order.skus for order in FiledShop("shop.db", session).orders] == [["hp-100"]]
    events = events_in(fleet.client.get(f"/sessions/{session}/events").text)
    assert [name for _, name, _ in events].count("ModelCall") == 11

    history = until(lambda: "EXECUTION_COMPLETED" in (text := fleet.history(session)) and text)
    payloads = {base64.b64decode(data) for data in re.findall(r'"data": "(.*?)"', history)}
    assert f'"{session}"'.encode() in payloads
    assert all(
        re.fullmatch(rb'"\w{40}"|3\.0|false|\{"waiting":\w+,"wake_in":null\}', p) for p in payloads
    ), payloads


def test_temporal_cancels_and_expires_and_retries_no_failure(fleet):
    fleet.api(*DESK), fleet.worker(*DESK)
    client = fleet.client
    session = post(client, "hold", wait=0).json()["session"]
    holder()
    assert client.post(f"/sessions/{session}/cancel?wait=60").json()["error"]["type"] == "Cancelled"

    Path("waiting").unlink()
    session = post(client, "hold", wait=0).json()["session"]
    holder()
    fleet.cancel(session)
    assert (fleet.state(session)["error"]["type"], payments()) == ("Cancelled", [])

    session = post(client, "pay").json()["session"]
    until(lambda: "ACTIVITY_TASK_COMPLETED" in fleet.history(session))
    fleet.cancel(session)
    assert until(lambda: fleet.state(session)["error"])["type"] == "Cancelled"

    session = post(client, "hurry").json()["session"]
    assert until(lambda: fleet.state(session)["error"])["type"] == "Expired"

    for do, status, wanted in (
        ("spend", "failed", "EXECUTION_COMPLETED"),
        ("lose", "in_doubt", "ACTIVITY_TASK_COMPLETED"),
    ):
        state = post(client, do, budget={"coins": 1}).json()
        history = until(
            lambda s=state, w=wanted: w in (text := fleet.history(s["session"])) and text
        )
        assert (state["status"], set(re.findall(r'"attempt": (\d+)', history))) == (status, {"1"})
    assert len(payments()) == 1


def test_a_session_is_erased_with_or_without_a_worker_and_its_workflow_ends(fleet):
    fleet.api(*DESK)
    client, sessions = fleet.client, []

    def erase(response):
        sessions.append(id := response.json()["session"])
        assert client.delete(f"/sessions/{id}").status_code == 204

    erase(post(client, "pay", wait=0))
    fleet.worker(*DESK)
    erase(post(client, "pay", wait=60))
    running = post(client, "hold", wait=0)
    holder()
    erase(running)
    for id in sessions:
        until(lambda id=id: "EXECUTION_COMPLETED" in fleet.history(id))
    assert (sql(fleet.journal, "SELECT part FROM weir_rows"), payments()) == ([], [])


def test_with_no_worker_the_backlog_is_bounded_and_with_no_temporal_it_is_not_ready(fleet):
    fleet.api(*DESK, "--max-sessions", 3)
    until(lambda: post(fleet.client, "x", wait=0).status_code == 429, 10)
    fleet.temporal.kill()
    assert fleet.client.get("/readyz").status_code == 503


async def test_a_python_client_submits_to_a_python_worker(fleet):
    def bus():
        return Bus(desk.app).with_journal(Journal(fleet.journal, key=KEY))

    async with Service(bus(), temporal=fleet.address) as client:
        state = await client.start(desk.Job("x"))
        assert state.status == "queued"
        async with worker(bus(), fleet.address):
            assert (await client.state(state.session, wait=60)).reply == desk.Receipt(
                "1: x None None"
            )


async def test_heartbeats_are_few_and_a_cancellation_does_not_wait_for_one(fleet, monkeypatch):
    def bus():
        return Bus(desk.app).with_journal(Journal(fleet.journal, key=KEY))

    beats = []
    monkeypatch.setattr("temporalio.activity.heartbeat", lambda: beats.append(1))
    client = Service(bus(), temporal=fleet.address, takeover=3_600)
    async with client, worker(bus(), fleet.address):
        id = (await client.start(desk.Job("hold"))).session
        await anyio.to_thread.run_sync(holder)
        await client.cancel(id)
        assert ((await client.state(id, wait=60)).error.type, beats) == ("Cancelled", [])


def test_heartbeats_keep_a_slow_session_with_its_worker(fleet):
    fleet.api(*DESK), fleet.worker(*DESK)
    session = post(fleet.client, "hold", wait=0).json()["session"]
    holder()
    assert fleet.client.get(f"/sessions/{session}?wait=8").json()["status"] == "running"
    Path("go").touch()
    history = until(lambda: "EXECUTION_COMPLETED" in (text := fleet.history(session)) and text)
    assert set(re.findall(r'"attempt": (\d+)', history)) == {"1"}


async def test_readiness_needs_no_call_outside_the_namespace(fleet, monkeypatch):
    monkeypatch.delattr("temporalio.service.ServiceClient.check_health")
    service = Service(Bus(desk.app).with_journal(Journal("j")), temporal=fleet.address)
    async with serving(service) as client:
        assert (await client.get("/readyz")).status_code == 200


def test_the_compose_profile_is_valid_and_its_commands_work_as_processes(fleet, monkeypatch):
    monkeypatch.setenv("WEIR_TOKEN", token := "t" * 16)
    command = [program("docker-compose"), "--profile", "fleet", "config", "--format", "json"]
    shown = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    services = json.loads(shown.stdout)["services"]
    assert services.keys() == {"jaeger", "postgres", "temporal", "api", "worker"}
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}

    here = {
        "temporal:7233": fleet.address,
        "0.0.0.0": "127.0.0.1",
        "8000": 0,
        "/data/shop.db": "shop",
    }
    for name in ("worker", "api"):
        arguments = [here.get(word, word) for word in services[name]["command"]]
        process = fleet.processes.weir(*arguments, WEIR_JOURNAL=fleet.journal)
    with httpx.Client(
        base_url=process.url, headers={"Authorization": f"Bearer {token}"}, timeout=70
    ) as client:
        assert post(client, {"text": "Buy a mug"}, wait=60).json()["status"] == "done"


def test_a_console_draws_and_forks_what_a_worker_runs(fleet):
    fleet.worker()
    url = fleet._weir("console", "--port", 0).url
    with httpx.Client(base_url=f"{url}/console/api", trust_env=False, timeout=70) as client:

        def with_status(status, path, **body):
            id = client.post(path, json=body).json()["session"]
            until(lambda: client.get(f"sessions/{id}").json()["status"] == status, seconds=60)
            return id

        parent = with_status("done", "sessions", request={"text": "Buy a mug"})
        trace = client.get(f"sessions/{parent}/trace").json()
        assert (trace["notice"], sum(c["calls"] for c in trace["turns"][0]["costs"])) == (None, 11)
        fork = with_status("waiting", f"sessions/{parent}/fork", request={"text": "Buy a lamp"})
        [question] = client.get("inbox").json()["questions"]
        with_status("done", f"sessions/{fork}/questions/{question['id']}", decision="approve")
        assert [each["id"] for each in client.get("sessions?q=lamp").json()["items"]] == [fork]
