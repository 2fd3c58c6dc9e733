import json
import socket
import stat
import subprocess
import sys
from collections import Counter

import anyio
import msgspec
import pytest

from tests.support import NOTES, Note, echo
from tests.telemetry.collector import attributes, grpc_collector, http_collector
from weir.bus import Actor, Boundary, Bus, Clippable, Message, Pinned, Secret, Spillable, Topic
from weir.bus.errors import ConfigError
from weir.telemetry import Telemetry, read_traces
from weir.telemetry._otlp import Endpoint

ECHO = Actor("echo", NOTES, echo)


@pytest.fixture(params=["http/protobuf", "grpc"])
def collector(request, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
    with grpc_collector() if request.param == "grpc" else http_collector() as collector:
        yield collector


async def run(telemetry, actor=ECHO, requests=None):
    async with Bus(actor).observe(telemetry.tracer_provider, telemetry.meter_provider) as bus:
        return [await bus.ask(actor, request) for request in requests or [Note("hi")]]


class Parcel(Message):
    label: str
    weight: float
    note: Clippable = ""
    body: Spillable = ""
    key: Secret | None = None
    limit: Pinned[int | None] = None


async def test_every_delivered_message_of_a_parallel_run_is_rebuilt_from_the_spans(collector):
    delivered = Counter()
    news = Topic("news", Parcel)

    def got(receiver, parcel):
        masked = msgspec.structs.replace(parcel, key=parcel.key and "<secret:key>")
        delivered[receiver, msgspec.json.encode(masked)] += 1

    async def work(parcel, ctx):
        got(ctx.actor, parcel)
        for _ in range(len(parcel.label) % 5):
            await anyio.lowlevel.checkpoint()
        await ctx.publish(news, parcel)
        got("news", parcel)
        return Parcel(parcel.label, parcel.weight / 3, "→😀" * 200)

    async def listen(parcel, ctx):
        got(ctx.actor, parcel)

    async def spread(parcel, ctx):
        got(ctx.actor, parcel)
        texts = ['"\\\n\0', "é" * 7, "\u2028</script>", "😀", "", "1e16"] * 3
        parcels = [
            Parcel(f"{n}{text}", 10.0**n, text * 40 * (n % 2), "b" * 500 * (n % 3), parcel.key)
            for n, text in enumerate(texts)
        ]
        for answer in await ctx.gather([(worker, p) for p in parcels], concurrency=18):
            got(ctx.actor, answer.reply)
        return parcel

    tight = Boundary(Parcel, Parcel, max_request_bytes=300, max_reply_bytes=200)
    worker = Actor("worker", tight, work, calls=[news], workers=4)
    listener = Actor("listener", Boundary(Parcel, None), listen, subscribes=[news])
    root = Actor("root", Boundary(Parcel, Parcel), spread, calls=[worker])
    with Telemetry(otlp=collector.url) as telemetry:
        async with Bus(root, listener).observe(telemetry.tracer_provider) as bus:
            got("user", await bus.ask(root, Parcel("all", 1.5, key="hunter2"), pins={"limit": 7}))

    facts = [attributes(span) for span in collector.spans]
    rebuilt = Counter((f["messaging.destination.name"], f["weir.payload"].encode()) for f in facts)
    assert rebuilt == delivered
    assert delivered.total() == 18 * 4 + 2
    assert {f["weir.verdict"] for f in facts} == {"passed", "clipped", "spilled"}
    ids = {span.span_id for span in collector.spans}
    assert sum(span.parent_span_id not in ids for span in collector.spans) == 1


async def test_the_standard_variables_are_enough(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "desk")
    with Telemetry() as telemetry:
        await run(telemetry)
    assert [span.name for span in collector.spans] == ["reply to user", "ask echo"]
    assert (collector.services, collector.headers["x-team"]) == ({"desk"}, "blue")
    assert {"weir.crossings", "weir.bytes"} <= collector.metrics
    assert telemetry.lost_spans == 0


async def test_large_payloads_stay_under_the_collectors_limit_on_a_request(collector):
    roomy = Boundary(Note, Note, max_request_bytes=200_000, max_reply_bytes=200_000)
    with Telemetry(otlp=collector.url) as telemetry:
        await run(telemetry, Actor("echo", roomy, echo), [Note("x" * 100_000)] * 30)
    assert (len(collector.spans), telemetry.lost_spans) == (60, 0)


async def test_a_stalled_collector_holds_up_no_session_and_the_loss_is_reported(collector, caplog):
    collector.flowing.clear()
    telemetry = Telemetry(otlp=collector.url, max_queued=10)
    assert len(await run(telemetry, requests=[Note()] * 20)) == 20
    assert telemetry.lost_spans == 30
    telemetry.close(timeout=0)
    assert telemetry.lost_spans == 40
    assert "40 spans did not reach 127.0.0.1" in caplog.text


@pytest.mark.parametrize("trouble", ["refusing", "dead"])
async def test_a_collector_that_fails_fails_no_session(trouble, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2")
    with http_collector(status=401) as refusing, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        url = refusing.url if trouble == "refusing" else f"http://127.0.0.1:{dead.getsockname()[1]}"
        with Telemetry(otlp=url) as telemetry:
            assert await run(telemetry) == [Note("hi")]
    assert telemetry.lost_spans == 2


def test_spans_are_flushed_at_exit():
    program = (
        "import sys; from weir.telemetry import Telemetry; "
        "Telemetry(otlp=sys.argv[1]).tracer_provider.get_tracer('t').start_span('last').end()"
    )
    with http_collector() as collector:
        subprocess.run([sys.executable, "-c", program, collector.url], check=True)
    assert [span.name for span in collector.spans] == ["last"]


@pytest.mark.parametrize(
    ("url", "settings", "found"),
    [
        (None, {}, None),
        (None, {"EXPORTER_OTLP_ENDPOINT": " "}, None),
        ("http://h:4317", {}, ("http://h:4317", True)),
        ("http://h:4318/", {}, ("http://h:4318/v1/traces", False)),
        ("https://h/otlp/v1/traces", {}, ("https://h/otlp/v1/traces", False)),
        (None, {"EXPORTER_OTLP_TRACES_ENDPOINT": "http://h/in"}, ("http://h/in", False)),
        ("h:99", {"EXPORTER_OTLP_PROTOCOL": "grpc"}, ("https://h:99", True)),
        (None, {"TRACES_EXPORTER": "otlp"}, ("http://localhost:4318/v1/traces", False)),
        (None, {"TRACES_EXPORTER": "none", "EXPORTER_OTLP_ENDPOINT": "http://h"}, None),
    ],
)
def test_where_traces_go(monkeypatch, url, settings, found):
    for name, value in settings.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    endpoint = Endpoint.find("traces", url)
    assert (endpoint and (endpoint.url, endpoint.grpc)) == found


@pytest.mark.parametrize("url", ["localhost:4317", "", "http://h:port", "ftp://h"])
def test_a_wrong_address_is_refused(url):
    with pytest.raises(ConfigError, match=r"Write http://127\.0\.0\.1:4318"):
        Telemetry(otlp=url)


async def test_the_file_is_private_standard_and_whole_after_each_batch(tmp_path):
    path = tmp_path / "trace.json"
    with Telemetry(file=path) as telemetry:
        for batches in (1, 2):
            await run(telemetry)
            telemetry.tracer_provider.force_flush()
            assert len(json.loads(path.read_text())["resourceSpans"]) == batches
    span = json.loads(path.read_text())["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    assert (len(bytes.fromhex(span["traceId"])), span["kind"]) == (16, 4)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    Telemetry(file=path).close()
    assert len(read_traces(path)) == 2
    with Telemetry(file=path) as telemetry:
        await run(telemetry)
    assert len(read_traces(path)) == 1


@pytest.mark.parametrize(
    ("name", "problem"),
    [("app.py", "is not a trace"), ("no/trace.json", "cannot be written"), (".", "not a regular")],
)
def test_a_wrong_file_is_refused_and_left_alone(tmp_path, name, problem):
    (tmp_path / "app.py").write_text("import weir")
    with pytest.raises(ConfigError, match=problem):
        Telemetry(file=tmp_path / name)
    assert (tmp_path / "app.py").read_text() == "import weir"
