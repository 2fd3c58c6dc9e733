"""`weir serve` as a process."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.servers import program, until
from tests.service.conftest import DESK, events_in, payments, post

WEIR = Path(sys.executable).with_name("weir")
TOKEN = "t" * 16


@pytest.mark.slow
def test_sigterm_drains_and_a_kill_loses_nothing(processes):
    server = processes.weir("serve", "--port", 0, *DESK)
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        session = post(client, "hold", wait=0).json()["session"]
        until(Path("waiting").exists)
    server.kill()
    server = processes.weir("serve", "--port", 0, *DESK)
    with (
        httpx.Client(base_url=server.url, trust_env=False) as client,
        client.stream("GET", f"/sessions/{session}/events") as stream,
    ):
        server.terminate()
        until(lambda: client.get("/readyz").status_code == 503)
        Path("go").touch()
        assert events_in(stream.read().decode())[-1][2]["status"] == "done"
    assert (server.wait(20), payments()) == (0, [session])


@pytest.mark.slow
def test_weir_load_drives_it_and_checks_the_orders(processes, weir, monkeypatch):
    monkeypatch.setenv("WEIR_TOKEN", TOKEN)
    server = processes.weir("serve", "--port", 0, "--max-sessions", 4, "--latency", 0.01)
    options = ["load", "--url", server.url, "--shop", "weir.db.shop", "--sessions", "8", "--json"]
    report = weir(*options, "--concurrency", "2").json
    assert (report["orders"], report["model_calls"], report["simulated"]) == (
        {"right": 8},
        88,
        True,
    )
    report = weir(*options, "--concurrency", "8").json
    assert (report["shed"] > 0, report["failed"]) == (True, 0)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["serve", "--host", "0.0.0.0"], "Give --token"),
        (["serve", "--host", "no such"], "Give --host an IP address"),
        (["serve", "--token", "short"], "16 characters"),
        (["serve", "--temporal", "127.0.0.1:1", "--latency", "1"], "to the workers"),
        (["worker"], "needs --temporal"),
        (["load", "--url", "localhost"], "No `weir serve` is ready"),
    ],
)
def test_a_mistake_gets_one_clear_message(weir, arguments, problem):
    result = weir(*arguments)
    assert (result.status, problem in result.err) == (2, True)


def test_embedding_the_bus_imports_none_of_this():
    code = "import sys, weir.bus, weir.journal, weir.service; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "weir.service" in loaded
    assert not {"ag_ui", "starlette", "uvicorn", "temporalio", "psycopg", "strands"} & {*loaded}


@pytest.mark.external
@pytest.mark.timeout(300)
@pytest.mark.parametrize("app", [DESK, ("--pattern", "router")], ids=["desk", "shop"])
def test_schemathesis_finds_no_server_error(processes, app):
    server = processes.weir("serve", "--port", 0, "--token", TOKEN, *app)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [program("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["-H", f"Authorization: Bearer {TOKEN}", "--seed", "1", "--max-examples", "50"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Traceback" not in server.log.read_text()
    print(result.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads another process's limit")
@pytest.mark.slow
def test_a_server_is_not_held_to_the_shells_limit_on_open_files(processes):
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        server = processes.weir("serve", "--port", 0)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE)[0] >= min(hard, 10_240)
