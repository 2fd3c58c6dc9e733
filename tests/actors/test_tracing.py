import json
import subprocess
import sys

import pytest
from opentelemetry.trace import SpanKind, StatusCode
from strands.types.exceptions import ModelThrottledException

from tests.actors.wire import Says, wire_server
from tests.support import TEXTS, of_type, watch
from weir.actors import AgentLimits, Models, Price, Text, budget, llm, open_model, tool
from weir.actors.events import ModelCall
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus
from weir.bus.errors import ConfigError


@tool(max_bytes=20, effect="read_only")
async def look(place: str) -> str:
    return "private result, and a good deal more of it"


AGENT = llm("a", TEXTS, "private instructions", tools=[look], limits=AgentLimits(backoff=1e-6))
LOOK = Call("look", {"place": "private argument"})


async def run(models, *providers, record="payloads", **options):
    bus = Bus(AGENT).provide(models).observe(*providers, record=record)
    return await watch(bus, AGENT, Text("hi"), **options)


async def test_spans_follow_the_conventions_and_hold_no_content_by_default(tracing):
    model = ScriptedModel(ModelThrottledException("busy"), LOOK, Call("look", {"x": 1}), "ok")
    await run(Models(model), tracing.provider)
    agent, chat, used, _, refused, *_ = tracing.spans
    assert agent.attributes["gen_ai.operation.name"] == "invoke_agent"
    assert (chat.name, chat.kind, chat.parent) == ("chat scripted", SpanKind.CLIENT, agent.context)
    assert chat.attributes["gen_ai.provider.name"] == "simulated"
    assert chat.attributes["weir.attempts"] == 2
    assert chat.attributes["weir.context_chars"] == model.prompts[1].context_chars
    facts = [used.attributes[f"weir.{key}"] for key in ("verdict", "bytes_before", "cap")]
    assert (used.name, facts) == ("execute_tool look", ["clipped", 42, 20])
    assert (refused.name, refused.status.status_code) == ("execute_tool look", StatusCode.ERROR)
    assert not any("private" in span.to_json() for span in tracing.spans)


async def test_prompts_and_results_are_recorded_on_request(tracing):
    await run(Models(model := ScriptedModel(LOOK, "ok")), tracing.provider, record="prompts")
    _, first, used, second, _ = (span.attributes for span in tracing.spans)
    assert used["gen_ai.tool.call.arguments"] == '{"place":"private argument"}'
    assert used["gen_ai.tool.call.result"] == model.prompts[1].results[0] == "private resu…[cut]"
    assert "private instructions" in first["gen_ai.system_instructions"]
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"][0]["name"] == "look"
    parts = [message["parts"][0] for message in json.loads(second["gen_ai.input.messages"])]
    assert [part["type"] for part in parts] == ["text", "tool_call", "tool_call_response"]


@pytest.fixture
def served(monkeypatch):
    """Each call reports 100 input tokens, 60 of them cached, and 10 of output."""
    monkeypatch.setenv("OPENAI_API_KEY", "key")

    async def served(spec, *providers, prices=None, **options):
        with wire_server(Says(LOOK), Says("ok")) as server:
            async with open_model(spec, base_url=server.url) as model:
                return await run(Models(model, prices=prices or {}), *providers, **options)

    return served


async def test_tokens_over_spans_and_metrics_are_what_the_provider_reported(
    served, tracing, metering
):
    turn, _ = await served("openai:gpt-4o", tracing.provider, metering.provider)

    def total(key):
        return sum(span.attributes.get(key, 0) for span in tracing.spans)

    kinds = ("input_tokens", "cache_read.input_tokens", "output_tokens")
    assert [total(f"gen_ai.usage.{kind}") for kind in kinds] == [200, 120, 20]
    assert metering["weir.tokens"] == {
        ("a", "openai", "gpt-4o", kind): tokens
        for kind, tokens in (("input", 200), ("output", 20), ("cache_read", 120))
    }
    listed = pytest.approx((80 * 2.5 + 120 * 1.25 + 20 * 10) / 1e6)
    assert total("weir.dollars") == turn.spent["dollars"] == listed
    assert metering["weir.dollars"] == {("a", "openai", "gpt-4o"): listed}


@pytest.mark.parametrize(
    ("spec", "prices", "dollars"),
    [
        ("openai:gpt-4o", {"gpt-4o": Price(1e4, 0)}, 1.0),
        ("openai:not-listed", {}, None),
        ("compat:gpt-4o", {}, None),
    ],
)
async def test_an_override_wins_and_an_unknown_price_is_not_zero(served, spec, prices, dollars):
    _, events = await served(spec, prices=prices)
    assert [call.dollars for call in of_type(events, ModelCall)] == [dollars] * 2
    turn, events = await served(spec, prices=prices, budget=budget(dollars=100))
    assert isinstance(turn.error, ConfigError) == (not of_type(events, ModelCall)) == (not dollars)


@pytest.mark.parametrize("rate", [-1, float("nan"), "3", None])
def test_a_price_is_a_number_of_dollars(rate):
    with pytest.raises(ConfigError, match="The input price"):
        Price(rate, 1)


HOST = """
import sys, anyio, strands
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from weir.actors import Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Boundary, Bus
from weir.telemetry import WithoutStrandsSpans

def look() -> str:
    return "private"

model = ScriptedModel(then=lambda prompt: "ok" if prompt.results else Call("look"))
agent = llm("a", Boundary(Text, Text), "private", tools=[strands.tool(look)], model=model)
bus = Bus(agent)  # built before the host has set up its providers
provider, reader = TracerProvider(), InMemoryMetricReader()
bare, filtered = InMemorySpanExporter(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(bare))
provider.add_span_processor(WithoutStrandsSpans(SimpleSpanProcessor(filtered)))
trace.set_tracer_provider(provider)
metrics.set_meter_provider(MeterProvider([reader]))

def scopes():
    return [s.scope.name for s in reader.get_metrics_data().resource_metrics[0].scope_metrics]

async def main():
    async with bus:
        await bus.ask(agent, Text("hi"))
    for exporter in (bare, filtered):
        spans = exporter.get_finished_spans()
        print(len(spans) if not any("private" in span.to_json() for span in spans) else "leak")
    print(scopes())
    await strands.Agent(ScriptedModel("ok"), name="own", callback_handler=None).invoke_async("hi")
    print(filtered.get_finished_spans()[-1].name, len(scopes()))

anyio.run(main)
"""


@pytest.mark.parametrize("sampler", ["parentbased_always_on", "always_on"])
@pytest.mark.slow
def test_strands_adds_nothing_to_our_traces_and_the_hosts_own_agents_keep_theirs(
    monkeypatch, sampler
):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    result = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert result.stderr == ""
    assert result.stdout.splitlines() == ["5", "5", "['weir']", "invoke_agent own 2"]
