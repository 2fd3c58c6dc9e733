"""Real Jaeger. The version that runs without Docker has no OTLP, so spans go to its Zipkin port."""

import json
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import anyio
import httpx
import pytest
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.servers import program
from tests.support import watch
from weir.actors import Models, Text
from weir.shopsite import shop_bus, simulated_model

pytestmark = pytest.mark.external

LISTENERS = (
    "collector.zipkin.host-port",
    "query.http-server.host-port",
    "query.grpc-server.host-port",
    "admin.http.host-port",
    "http-server.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
)


@pytest.fixture
def jaeger():
    """The addresses of its Zipkin port and of its query API."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in LISTENERS]
        addresses = [f"127.0.0.1:{s.getsockname()[1]}" for s in sockets]
    flags = [f"--{flag}={address}" for flag, address in zip(LISTENERS, addresses, strict=True)]
    with subprocess.Popen(
        [program("jaeger-all-in-one"), *flags], stderr=subprocess.DEVNULL
    ) as server:
        yield [f"http://{address}" for address in addresses[:2]]
        server.kill()


async def eventually(url, ready):
    with anyio.fail_after(30):
        async with httpx.AsyncClient(trust_env=False) as client:
            while True:
                try:
                    if ready(response := await client.get(url)):
                        return response
                except httpx.TransportError:
                    pass
                await anyio.sleep(0.05)


async def test_a_run_comes_back_whole_from_the_query_api(jaeger, tracing):
    zipkin, query = jaeger
    for site in jaeger:
        await eventually(site, bool)
    exporter = ZipkinExporter(endpoint=f"{zipkin}/api/v2/spans")
    tracing.provider.add_span_processor(SimpleSpanProcessor(exporter))
    bus = shop_bus("dag").provide(Models(simulated_model())).observe(tracing.provider)
    turn, _ = await watch(bus, bus.actors[0], Text("Buy a mug and a kettle"))
    exporter.shutdown()

    def whole(response):
        return response.is_success and len(response.json()["data"][0]["spans"]) == len(
            tracing.spans
        )

    [trace] = (await eventually(f"{query}/api/traces/{turn.trace_id}", whole)).json()["data"]
    theirs = {
        span["spanID"]: (
            span["operationName"],
            next((parent["spanID"] for parent in span["references"]), None),
            {tag["key"]: tag["value"] for tag in span["tags"]}.get("weir.payload"),
        )
        for span in trace["spans"]
    }
    assert theirs == {
        f"{span.context.span_id:016x}": (
            span.name,
            span.parent and f"{span.parent.span_id:016x}",
            span.attributes.get("weir.payload"),
        )
        for span in tracing.spans
    }
    assert "ask shop.finder" in [name for name, _, _ in theirs.values()]


def test_the_compose_file_is_valid_pinned_and_on_loopback():
    command = [program("docker-compose"), "config", "--format", "json"]
    shown = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    [(name, service)] = json.loads(shown.stdout)["services"].items()
    assert (name, service["image"].partition(":")[2][:2]) == ("jaeger", "2.")
    ports = {(port["host_ip"], port["target"]) for port in service["ports"]}
    assert ports == {("127.0.0.1", port) for port in (16686, 4317, 4318)}
