import base64
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest

from tests.support import TEXTS, ask, results_of
from weir.actors import Models, Text, llm
from weir.actors.patterns import dag
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import McpServer, ServerDown
from weir.bus import Bus
from weir.bus.errors import ConfigError

pytestmark = pytest.mark.external

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / "new.txt").write_text("text")
    return tmp_path


async def test_the_real_git_server_offers_only_the_allowed_tools(repository, tracing):
    git = McpServer("git", command="mcp-server-git", tools=["git_status"])
    where = {"repo_path": str(repository)}
    moves = Call("git_status", where), Call("git_status"), Call("git_reset", where), "done"
    agent, model = llm("a", TEXTS, "", tools=[git]), ScriptedModel(*moves)
    async with Bus(agent).provide(Models(model)).observe(tracing.provider) as bus:
        await bus.ask(agent, Text("go"))
    status, invalid, forbidden = model.prompts[-1].results
    assert list(model.prompts[0].tools) == ["git_status", "read_artifact"]
    assert "new.txt" in status
    assert "'repo_path' is a required property" in invalid
    assert "Unknown tool" in forbidden
    assert tracing.named("execute_tool git_status")[0].attributes["weir.effect"] == "read_only"


@pytest.mark.parametrize(("per_session", "servers"), [(False, 1), (True, 3)])
async def test_a_server_is_started_once_for_its_owner_and_ends_with_it(per_session, servers):
    server = McpServer("test", command=COMMAND, per_session=per_session)
    model = ScriptedModel(then=lambda prompt: prompt.results[0] if prompt.results else Call("pid"))
    agent = llm("a", TEXTS, "", tools=[server])
    async with Bus(agent).provide(Models(model)) as bus:
        sessions = [bus.session() for _ in range(3)]
        turns = [session.start(agent, Text("go")) for session in sessions * 2]
        pids = {int((await turn.result()).text) for turn in turns}
    assert len(pids) == servers
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


async def test_a_server_that_dies_gives_a_typed_error_and_is_restarted(tracing):
    agent = llm("a", TEXTS, "", tools=[McpServer("test", command=COMMAND)])
    model = ScriptedModel(Call("pid"), Call("die"), Call("pid"), "done")
    async with Bus(agent).provide(Models(model)).observe(tracing.provider) as bus:
        await bus.ask(agent, Text("go"))
    before, lost, after = model.prompts[-1].results
    assert int(before) != int(after)
    assert "may or may not have taken effect" in lost
    assert tracing.named("execute_tool die")[0].attributes["error.type"] == "ServerDown"


async def test_a_server_gets_only_its_own_environment_and_a_slow_call_times_out(monkeypatch):
    monkeypatch.setenv("UNDECLARED", "private")
    server = McpServer("test", command=COMMAND, env={"WHO": "me"})

    def impatiently(prompt):
        server._settings.timeout = 0.05
        return Call("hang")

    who, slow = await results_of([server], Call("who"), impatiently)
    assert (who, slow.startswith("No answer in 0.05 s")) == ("me None", True)


async def test_an_image_passes_as_an_artifact():
    agent = llm("a", TEXTS, "", tools=[McpServer("test", command=COMMAND)])
    model = ScriptedModel(Call("picture", {"width": 10_000}), lambda prompt: prompt.results[0])
    async with Bus(agent).provide(Models(model)) as bus, bus.session() as session:
        shown = (await session.ask(agent, Text("go"))).text
        url = session.artifacts[json.loads(shown.partition("artifact ")[2][:-1])["id"]]
    assert shown.startswith("[a png image of 40,000 bytes")
    assert url == f"data:image/png;base64,{base64.b64encode(b'%cPNG' % 0x89 * 10_000).decode()}"


async def test_an_image_and_a_pdf_in_a_result_are_shown_to_the_model():
    server = McpServer("test", command=COMMAND, env={"WITH_FILES": "1"})
    agent, model = llm("a", TEXTS, "", tools=[server]), ScriptedModel(Call("scan"), "ok")
    async with Bus(agent).provide(Models(model)) as bus:
        await bus.ask(agent, Text("go"))
    assert model.prompts[1].files == [b"\x89PNG\r\n\x1a\n a photo", b"%PDF-1.7 a bill"]
    assert "bill.pdf" in model.prompts[1]


async def test_over_http_headers_are_sent_and_a_restarted_server_is_found_again():
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def serve():
            number = listener.fileno()
            stack.callback(
                (
                    run := stack.enter_context(
                        subprocess.Popen([*COMMAND, str(number)], pass_fds=[number])
                    )
                ).kill
            )
            return run

        async def restart(prompt):
            await anyio.to_thread.run_sync(first.wait)
            serve()
            return Call("pid")

        first, url = serve(), f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = McpServer("test", url=url, headers={"x-who": "me"})
        who, lost, pid = await results_of([server], Call("who"), Call("die"), restart)
    assert (who, "was lost" in lost, int(pid) != first.pid) == ("me", True, True)


async def test_a_plan_can_call_a_servers_tools():
    steps = [{"id": "a", "target": "pid"}]
    model = ScriptedModel(Call("reply_plan", {"steps": steps}), Call("reply_done", {"summary": ""}))
    app = dag("d", "", targets=[McpServer("test", command=COMMAND, tools=["pid"])])
    assert (await ask(app, Text("go"), model)).results[0].result.isdecimal()
    assert "- pid: " in model.prompts[0].instructions


@pytest.mark.parametrize(
    ("options", "error", "problem"),
    [
        ({"command": "no-such-program"}, ConfigError, "needs the program 'no-such-program'"),
        ({"command": [sys.executable, "-c", "exit('no key')"]}, ServerDown, "It said: no key"),
        ({"command": "sleep 600", "timeout": 0.2}, ServerDown, "did not start: TimeoutError"),
        ({"command": COMMAND, "tools": ["pod"]}, ConfigError, "has no tool 'pod'. It has: pid"),
    ],
)
async def test_a_server_that_cannot_be_used_says_why_before_any_model_call(options, error, problem):
    with pytest.raises(error, match=problem):
        await ask(
            llm("a", TEXTS, "", tools=[McpServer("s", **options)]), Text("go"), ScriptedModel()
        )
