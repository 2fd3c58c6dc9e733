"""A real model that is far too weak to shop. That tests the guarantees, and not accuracy."""

import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from tests.support import TEXTS, of_type, watch
from weir.actors import AgentStopped, Models, Text, llm, open_model
from weir.actors.events import ModelCall
from weir.bus import Bus
from weir.shopsite._apps import PATTERNS
from weir.shopsite._catalog import CATALOG

pytestmark = [pytest.mark.external, pytest.mark.timeout(300)]

WEIGHTS = Path(__file__).parents[2] / ".programs/smol.gguf"
TEMPLATE = Path(__file__).with_name("chatml_with_tools.jinja")


@pytest.fixture(scope="module")
def llama():
    if not (shutil.which("llama-server") and WEIGHTS.exists()):
        pytest.skip("run .ci/install-programs, and put .programs/bin on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c 2048 -np 1 -n 80 --temp 0 --offline --jinja"
    command = ["llama-server", "-m", WEIGHTS, "--chat-template-file", TEMPLATE, *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                try:
                    if httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                        break
                except httpx.TransportError:
                    pass
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_pattern_ends_within_its_limits_with_a_typed_outcome(weir, llama, pattern, caplog):
    options = f"--pattern {pattern} --pin max_price=50 --budget model_calls=6 --timeout 200 --json"
    result = weir("run", "--model", "compat:smol", "--base-url", llama, *options.split())
    report = result.json
    assert (result.status in (0, 1, 3), report["simulated"]) == (True, False)
    assert "Traceback" not in result.err + caplog.text
    assert 0 < report["model_calls"] <= 6
    assert report["tokens"] > 0
    ending = report["error"] or report["reply"]
    assert ending["type"] in {
        "AgentStopped",
        "BudgetExceeded",
        "Text",
        "GiveUp",
        "Outcome",
        "PlanOutcome",
        "Waiting",  # the router asks a person
    }
    assert all(c["bytes"] <= c["cap"] for c in report["crossings"] if c["verdict"] != "refused")
    assert all(sum(CATALOG[sku].cents for sku in order) <= 5_000 for order in report["orders"])


async def test_its_overflow_error_is_recognised_and_the_context_shrinks(llama):
    async def open_url(url: str) -> str:
        """Open a page."""
        return "A long page\n" + "lamp 17 shade 42 " * 800

    agent = llm("a", TEXTS, "", tools=[open_url])
    async with open_model("compat:smol", base_url=llama) as model:
        bus = Bus(agent).provide(Models(model))
        _, events = await watch(bus, agent, Text("Find a mug."), budget={"model_calls": 5})
        hopeless, _ = await watch(bus, agent, Text("1 2 3 " * 1_200))
    _, refused, *retries = of_type(events, ModelCall)
    accepted = next(call for call in retries if call.input_tokens)
    assert (refused.input_tokens, accepted.context_chars < refused.context_chars) == (0, True)
    assert isinstance(hopeless.error, AgentStopped)
    assert hopeless.error.reason == "context_overflow"
