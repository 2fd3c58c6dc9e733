import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support import TEXTS
from weir.actors import Models, Price, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus.errors import ConfigError
from weir.telemetry import cost_by_role, read_traces


def span(id, parent="", **fields):
    return {"traceId": "t", "spanId": id, "parentSpanId": parent, "name": id, **fields}


def otlp(*spans, indent=None):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}, indent=indent)


FAMILY = span("b", "a", startTimeUnixNano="2"), span("a", startTimeUnixNano=1), span("c", "gone")


@pytest.mark.parametrize(
    "data",
    [
        otlp(*FAMILY).encode(),
        otlp(*FAMILY, indent=2).encode("utf-8-sig"),
        otlp(*FAMILY, indent=2).replace("\n", "\r\n").encode("utf-16"),
        "\n\n".join(map(otlp, FAMILY * 2)).encode(),
    ],
    ids=["compact", "indented", "powershell", "lines"],
)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "t.json").write_bytes(data)
    trees = [[(depth, span.name) for depth, span in root.walk()] for root in read_traces(path)]
    assert trees == [[(0, "c")], [(0, "a"), (1, "b")]]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "holds no spans"),
        ('{"data": []}', "missing required field `resourceSpans`"),
        (otlp(*FAMILY)[:-9], "is not an OTLP JSON trace"),
        (otlp(*FAMILY) + "\n{", "line 2, is not an OTLP JSON trace"),
        (otlp(span("a", "b"), span("b", "a")), "its own ancestor"),
        ('{"x":' + "[" * 100_000, "is not an OTLP JSON trace"),
    ],
    ids=["empty", "other", "cut", "cut-line", "cycle", "deep"],
)
def test_a_bad_file_is_explained(tmp_path, text, problem):
    (path := tmp_path / "t.json").write_text(text)
    with pytest.raises(ConfigError, match=problem):
        read_traces(path)


@pytest.mark.parametrize("known", [True, False])
async def test_cost_by_role_adds_up_and_an_unknown_price_is_not_zero(traced, known):
    lead = llm("lead", TEXTS, "", tools=[llm("helper", TEXTS, "x" * 4_000)])
    roles = {
        "lead": ScriptedModel(Call("helper", {"text": "go"}), "done", model_id="large"),
        "helper": ScriptedModel("ok", model_id="small"),
    }
    prices = {"large": Price(1e6, 1e6), **({"small": Price(1e3, 1e3)} if known else {})}
    costs = cost_by_role(await traced(lead, Text("hi"), Models(roles=roles, prices=prices)))
    large, small = sorted(costs, key=lambda cost: cost.model)
    assert (large.actor, large.calls, small.calls) == ("lead", 2, 1)
    assert large.dollars == large.input_tokens + large.output_tokens
    assert (small.dollars is not None, costs[0] is large) == (known, known)
    assert large.share + small.share == pytest.approx(1)


async def test_a_failed_call_leaves_a_known_price_known_and_is_marked(traced):
    models = Models(ScriptedModel(RuntimeError("down")), prices={"scripted": Price(1, 1)})
    [cost] = cost_by_role(await traced(llm("a", TEXTS, ""), Text("hi"), models))
    assert (cost.calls, cost.unreported, cost.dollars) == (1, 1, 0)


def test_a_trace_that_a_release_saved_is_read_whole():
    [root] = read_traces(Path(__file__).with_name("released") / "0.1.json")
    kinds = Counter(span.kind for _, span in root.walk())
    assert kinds == {"request": 4, "reply": 4, "model": 4, "tool": 3}
    assert "Buy headphones" in root.attributes["weir.payload"]
    assert {cost.actor: cost.calls for cost in cost_by_role([root])} == {
        "shop.planner": 2,
        "shop.finder": 2,
    }
