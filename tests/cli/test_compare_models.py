"""`weir compare --cases` on models that may charge, and with an LLM judge, all on loopback."""

import json
from pathlib import Path

import pytest

from tests.actors.wire import Fails, Raw, Says, wire_server
from tests.cli.test_compare_cases import case, compare, statuses

__all__ = ["compare"]

DONE = [case("go", {"Contains": "Done"})]
WRITER = ("--app", "writer.md")


@pytest.fixture(autouse=True)
def writer(compare, monkeypatch):
    Path("writer.md").write_text("---\nid: writer\n---\nWrite.")
    monkeypatch.setenv("OPENAI_API_KEY", "key")


@pytest.fixture
def judged():
    """pydantic-ai needs a newer SDK than the oldest that Weir's own models work with."""
    pytest.importorskip("openai", "3.70")
    return lambda model: case("hi", {"LLMJudge": {"rubric": "It is polite.", "model": model}})


def verdict(passed):
    """A judge does not stream, as the dialects do."""
    arguments = json.dumps({"reason": "I read it.", "pass": passed, "score": float(passed)})
    function = {"name": "final_result", "arguments": arguments}
    calls = [{"id": "1", "type": "function", "function": function}]
    message = {"role": "assistant", "tool_calls": calls}
    choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
    usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "j"}
    return Raw([json.dumps(body | {"choices": [choice], "usage": usage}).encode()])


def test_each_model_is_a_side_and_commas_still_fail_over(compare):
    Path("own.md").write_text("---\nid: writer\nmodel: openai:own\n---\nWrite well.")
    models = ("--model", "compat:a,compat:b", "--model", "compat:c")
    prices = ("--price", "1,1", "--price", "1000000,1000000")
    with wire_server(Fails(503), Says("Done."), Says("No.")) as server:
        result = compare(
            DONE, "--app", "own.md", *models, *prices, "--base-url", server.url, "--json"
        )
    assert [request["model"] for request in server.requests] == ["a", "b", "c"]
    assert (result.status, statuses(result)) == (1, ["passed", "failed"])
    first, second = result.json["sides"]
    assert (first["model_calls"], first["dollars"], first["simulated"]) == (2, None, False)
    assert second["dollars"] == second["tokens"] > 0


def test_a_paid_model_needs_a_budget_which_is_for_the_whole_comparison(compare):
    with wire_server(Says("Done.")) as server:
        models = ("--model", "openai:a", "--model", "openai:b", "--base-url", server.url)
        refused = compare(DONE, *WRITER, *models)
        assert (refused.status, server.requests) == (2, [])
        assert "Say what the whole comparison may spend" in refused.err
        limits = ("--repeat", "3", "--budget", "model_calls=4", "--min-pass", "0")
        result = compare(DONE, *WRITER, *models, *limits, "--json")
    assert (len(server.requests), server.rejections) == (4, [])
    assert (result.status, statuses(result)) == (1, [*["passed"] * 4, "stopped", "not_run"])
    assert "The budget of 4 model_calls" in result.json["problems"][0]


def test_a_budget_of_dollars_binds_the_paid_model_and_spares_the_free_one(compare):
    with wire_server(Says("Done.")) as server:
        models = ("--model", "stand-in", "--model", "openai:gpt-4o", "--base-url", server.url)
        cases = [case("go", {"MaxModelRequests": 1})]
        poor = compare(cases, *WRITER, *models, "--budget", "dollars=0.0001", "--json")
        assert (statuses(poor), server.requests) == (["passed", "stopped"], [])
        rich = compare(cases, *WRITER, *models, "--budget", "dollars=1", "--json")
    assert (rich.status, 0 < rich.json["sides"][1]["dollars"] < 1) == (0, True)


def test_a_side_that_is_set_up_wrongly_exits_with_2(compare):
    with wire_server(Says("Done.")) as server:
        served = (*WRITER, "--base-url", server.url, "--budget", "dollars=1")
        keyless = compare(DONE, *served, "--model", "compat:a", "--model", "anthropic:b")
        priceless = compare(DONE, *served, "--model", "openai:unheard-of")
        modelless = compare(DONE, *WRITER, "--budget", "dollars=1")
        mixed = compare(DONE, *served, "--model", "openai:a", "--model", "anthropic:b")
    assert [each.status for each in (keyless, priceless, modelless, mixed)] == [2] * 4
    assert "ANTHROPIC_API_KEY is not set" in keyless.err
    assert "The price of unheard-of is unknown" in priceless.err
    assert "writer has no model" in modelless.err
    assert "models that all have one provider" in mixed.err
    assert server.requests == []


def test_a_local_judge_passes_fails_or_breaks(compare, judged):
    with wire_server(verdict(True), verdict(False), Fails(400)) as server:
        options = ("--app", "myapp:echo", "--base-url", server.url, "--repeat", "3", "--json")
        result = compare([judged("compat:j")], *options)
    assert statuses(result) == ["passed", "failed", "evaluator_failed"]
    assert result.json["runs"][1]["reasons"] == ["LLMJudge: I read it."]
    assert result.json["judges"] == {"compat:j": {"model_calls": 3, "tokens": 200, "dollars": None}}
    assert server.headers[0]["Authorization"] == "Bearer none"


def test_a_paid_judge_needs_the_budget_and_draws_on_it(compare, judged, monkeypatch):
    with wire_server(verdict(True)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        cases, options = [judged("openai-chat:gpt-4o")], ("--app", "myapp:echo", "--repeat", "4")
        refused = compare(cases, *options)
        assert (refused.status, "The judge openai-chat:gpt-4o may charge" in refused.err) == (
            2,
            True,
        )
        priceless = compare([judged("openai-chat:unheard-of")], *options, "--budget", "dollars=1")
        assert (priceless.status, "is unknown" in priceless.err) == (2, True)
        budgets = ("--budget", "model_calls=2", "--budget", "dollars=1")
        result = compare(cases, *options, *budgets, "--json")
    assert statuses(result) == ["passed", "passed", "evaluator_failed", "not_run"]
    assert (result.status, len(server.requests)) == (1, 2)
    assert result.json["judges"]["openai-chat:gpt-4o"]["dollars"] > 0
