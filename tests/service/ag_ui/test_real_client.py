"""npm's @ag-ui/client, which refuses events that are out of order, against `weir serve`."""

import json
import os
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import Processes, free_port, program
from tests.service.conftest import ROOT, payments

pytestmark = [pytest.mark.external, pytest.mark.timeout(180)]

MODULES = Path(ROOT, ".programs/ag-ui/node_modules")


@contextmanager
def front_end(url, thread):
    if not MODULES.exists():
        pytest.skip("@ag-ui/client is not installed")
    command = [program("node"), Path(__file__).with_name("client.cjs"), f"{url}/ag-ui", thread]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    env = {**os.environ, "NODE_PATH": str(MODULES)}
    with subprocess.Popen(command, env=env, text=True, **pipes) as node:

        def run(say=None, **parameters):
            print(json.dumps({"say": say, **parameters}), file=node.stdin, flush=True)
            ended = json.loads(node.stdout.readline())
            assert "thrown" not in ended, ended["thrown"]
            return ended

        yield run
        assert node.communicate()[1] == ""  # where it warns of what it does not recognise


def chat(ended):
    shown = (m for m in ended["messages"] if m["role"] != "tool" and "subagentRunId" not in m)
    return [message["content"] for message in shown if message.get("content")]


def resolving(ended, payload):
    [interrupt] = ended["interrupts"]
    return [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]


def test_a_conversation_with_an_approval_that_survives_a_kill(tmp_path):
    serve = ["serve", "--port", free_port(), "--app", "tests.service.ag_ui.claims:app"]
    with Processes(tmp_path) as processes:
        server = processes.weir(*serve, PYTHONPATH=ROOT)
        with front_end(server.url, "t") as run:
            assessed = run("assess")
            assert chat(assessed) == ["assess", "That is dealt with."]
            calls = [c["function"] for m in assessed["messages"] for c in m.get("toolCalls", ())]
            assert calls == [
                {"name": "assessor", "arguments": '{"text":"C-1"}'},
                {"name": "score", "arguments": '{"claim":"C-1"}'},
            ]
            inner = [m.get("content") for m in assessed["messages"] if "subagentRunId" in m]
            assert inner == [None, "fraud score 0.93", "Looks risky."]

            pdf = {"type": "data", "value": b64encode(b"%PDF-1.7").decode(), "mimeType": "x/y"}
            seen = run([{"type": "text", "text": "Here"}, {"type": "document", "source": pdf}])
            assert chat(seen)[-2:] == ["Here", "I see: document."]
            assert run("quote")["result"]["cents"] == 9_000
            assert run("fail")["events"][-1]["type"] == "RUN_ERROR"
            assert chat(run(resume=resolving(run("day"), 3)))[-2:] == ["day", "day 3"]

            asked = run("pay")
            server.kill()
            server.wait()
            server = processes.weir(*serve, PYTHONPATH=ROOT)
            with front_end(server.url, "t") as reloaded:
                again = reloaded()
            assert (chat(again), again["interrupts"]) == (chat(asked), asked["interrupts"])
            assert payments() == []
            paid = run(resume=resolving(asked, {"approved": True}))
            assert (chat(paid)[-2:], paid["interrupts"]) == (["pay", "paid"], [])
            assert payments() == ["500"]

        with front_end(server.url, "t") as run:  # a page that sends before it has the history
            assert chat(run("hi")) == [*chat(paid), "hi", "You said: hi. Anything else?"]
        assert "Traceback" not in server.log.read_text()
