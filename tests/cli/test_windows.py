"""The commands, in a Python that imitates what Windows lacks. Nothing here runs on Windows."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.journal.support import KEY
from tests.servers import free_port, new_database, until
from tests.service.conftest import DESK, payments, post

WEIR = Path(sys.executable).with_name("weir")
CTRL_C, CTRL_BREAK = signal.SIGINT, signal.SIGUSR1

APP = """
from pathlib import Path
import anyio
from weir.actors import Text
from weir.bus import Actor, Boundary

async def handle(task, ctx):
    if task.text == "ask":
        return Text(await ctx.question("Where?", str))
    if task.text == "wait":
        try:
            Path("waiting").touch()
            await anyio.sleep_forever()
        finally:
            Path("tidied").touch()
    return task

app = Actor("echo", Boundary(Text, Text), handle)
"""


@pytest.fixture(autouse=True)
def like_windows(processes, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("like_windows")), os.pathsep)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # what a pipe gets in western Europe
    Path("myapp.py").write_text(APP)


def run(*arguments, **options):
    result = subprocess.run([WEIR, *arguments], capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode("cp1252")


@pytest.mark.parametrize("key", [CTRL_C, CTRL_BREAK], ids=["Ctrl-C", "Ctrl-Break"])
@pytest.mark.slow
def test_a_server_drains_when_it_is_stopped(processes, key):
    server = processes.weir("serve", "--port", 0, *DESK)
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        session = post(client, "hold", wait=0).json()["session"]
        until(Path("waiting").exists)
        server.send_signal(key)
        until(lambda: client.get("/readyz").status_code == 503)
    server.send_signal(key)  # an impatient second press does not cut the draining short
    Path("go").touch()
    assert (server.wait(20), payments()) == (0, [session])


@pytest.mark.external
@pytest.mark.timeout(400)
def test_a_worker_drains_when_it_is_stopped(processes, postgres, monkeypatch):
    monkeypatch.setenv("WEIR_JOURNAL_KEY", KEY)
    processes.temporal(port := free_port())
    options = (*DESK, "--temporal", f"127.0.0.1:{port}", "--journal", new_database(postgres))
    worker = processes.weir("worker", *options)
    server = processes.weir("serve", "--port", 0, *options)
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        session = post(client, "hold", wait=0).json()["session"]
    until(Path("waiting").exists)
    worker.send_signal(CTRL_BREAK)
    until(lambda: "Draining" in worker.log.read_text())
    Path("go").touch()
    assert (worker.wait(20), payments()) == (0, [session])


@pytest.mark.slow
def test_ctrl_break_lets_a_run_tidy_up(processes):
    process = processes.start(WEIR, "run", "wait", "--app", "myapp:app")
    until(Path("waiting").exists)
    process.send_signal(CTRL_BREAK)
    process.wait(20)
    assert Path("tidied").exists()


@pytest.mark.slow
def test_a_run_is_journaled_and_traced():
    assert "1 × hp-100" in run("run", "--journal", "weir.db", "--trace", "trace.json")
    assert "done" in run("sessions", "--journal", "weir.db")
    assert "planner" in run("trace", "trace.json")


@pytest.mark.slow
def test_a_piped_conversation_is_read_as_utf_8():
    assert "Zürich" in run("chat", "--app", "myapp:app", input="Zürich\n".encode())


def test_an_answer_is_read_in_the_encoding_of_the_terminal(weir, monkeypatch):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write("Zürich\n".encode("cp437"))
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(os, "device_encoding", lambda descriptor: "cp437")
        assert "Zürich" in weir("run", "ask", "--app", "myapp:app").out
