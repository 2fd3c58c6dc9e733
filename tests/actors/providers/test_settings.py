"""Settings, keys and names: what `open_model` is given."""

import subprocess
import sys

import pytest
from strands.models.openai import OpenAIModel

from tests.actors.providers.support import call, served
from tests.actors.wire import Says
from weir.actors import open_model
from weir.actors._models.prices import list_price, provider_name
from weir.actors._models.providers.settings import check_settings, with_settings
from weir.actors.testing import ScriptedModel
from weir.bus.errors import ConfigError

PORTABLE = {"temperature": 0, "reasoning_effort": "low", "max_output_tokens": 500}


async def sent(service, settings):
    async with served(service, Says("ok"), settings=settings) as (model, server):
        await call(model)
    assert server.rejections == []
    return server.requests[0]


@pytest.mark.parametrize(
    ("service", "own", "expected"),
    [
        (
            "openai",
            {"reasoning": {"summary": "auto"}, "include": ["more"]},
            {
                "temperature": 0,
                "reasoning": {"effort": "low", "summary": "auto"},
                "max_output_tokens": 500,
                "include": ["more", "reasoning.encrypted_content"],
            },
        ),
        (
            "vllm",
            {"top_k": 5},
            {"temperature": 0, "reasoning_effort": "low", "max_tokens": 500, "top_k": 5},
        ),
        (
            "gemini",
            {"extra_body": {"google": {"cached_content": "c"}}},
            {"max_tokens": 500, "extra_body": {"google": {"cached_content": "c"}}},
        ),
        (
            "anthropic",
            {"top_k": 5},
            {"temperature": 0, "output_config": {"effort": "low"}, "max_tokens": 500, "top_k": 5},
        ),
        (
            "bedrock",
            {"topP": 0.5, "top_k": 5, "serviceTier": {"type": "flex"}},
            {
                "inferenceConfig": {"temperature": 0, "maxTokens": 500, "topP": 0.5},
                "outputConfig": {"effort": "low"},
                "additionalModelRequestFields": {"top_k": 5},
                "serviceTier": {"type": "flex"},
            },
        ),
        (
            "ollama",
            {"seed": 1, "keep_alive": "1h"},
            {
                "options": {"temperature": 0, "num_predict": 500, "seed": 1, "num_ctx": 4_096},
                "think": "low",
                "keep_alive": "1h",
            },
        ),
    ],
)
async def test_settings_go_where_the_provider_wants_them(service, own, expected):
    request = await sent(service, PORTABLE | own)
    assert {name: request.get(name) for name in expected} == expected


async def test_no_effort_turns_off_ollamas_thinking():
    assert (await sent("ollama", {"reasoning_effort": "none"}))["think"] is False


@pytest.mark.parametrize(("service", "field"), [("vllm", "stream_options"), ("openai", "include")])
async def test_none_removes_a_field_that_weir_would_send(service, field):
    assert field in await sent(service, {})
    assert field not in await sent(service, {field: None})


async def test_a_copy_lays_its_settings_over_the_models_and_shares_its_connection():
    own = {"temperature": 1, "max_output_tokens": 5, "thinking": {"a": 1}}
    over = {"temperature": 0, "max_output_tokens": None, "thinking": {"b": 2}}
    async with served("vllm", Says("ok"), settings=own) as (model, server):
        await call(with_settings(model, over))
        await call(model)
    assert [(r["temperature"], r.get("max_tokens"), r["thinking"]) for r in server.requests] == [
        (0, None, {"a": 1, "b": 2}),
        (1, 5, {"a": 1}),
    ]
    assert len(server.connections) == 1


def test_a_simulated_model_ignores_settings_and_a_foreign_one_refuses_them():
    simulated = ScriptedModel()
    assert with_settings(simulated, PORTABLE) is simulated
    with pytest.raises(ConfigError, match="Make the model with open_model"):
        with_settings(OpenAIModel(model_id="m"), PORTABLE)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("hot", "Give a mapping"),
        ({"temperature": "0.2"}, "Use a number"),
        ({"temperature": True}, "Use a number"),
        ({"temperature": -1}, "zero or more"),
        ({"max_output_tokens": 1.5}, "whole number"),
        ({"reasoning_effort": 3}, "a word"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"maxOutputTokens": 1}, "Did you mean 'max_output_tokens'"),
        ({"messages": []}, "Weir fills it in"),
        ({"stream": False}, "Weir fills it in"),
        ({"extra_headers": {"X": 1}}, "names to strings"),
        ({"a": {"b": [float("nan")]}}, r"settings\.a\.b\[0\] is nan"),
        ({"a": {1, 2}}, "cannot be sent as JSON"),
        ({1: 2}, "string keys"),
    ],
)
async def test_a_bad_setting_is_refused_before_anything_is_opened(settings, problem):
    with pytest.raises(ConfigError, match=problem):
        async with open_model("openai:m", settings=settings):
            pass


def test_real_fields_are_not_taken_for_slips():
    real = ["max_tokens", "max_completion_tokens", "reasoning", "reasoning_format", "maxTokens"]
    assert list(check_settings(dict.fromkeys(real, 1))) == real


@pytest.mark.parametrize(
    ("spec", "problem"),
    [("gemini:m", "GEMINI_API_KEY or GOOGLE_API_KEY is not"), ("azure:m", "AZURE_OPENAI_ENDPOINT")],
)
async def test_what_is_missing_is_named(spec, problem, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    with pytest.raises(ConfigError, match=problem):
        async with open_model(spec):
            pass


async def test_gemini_takes_googles_key_too(monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.setenv("GOOGLE_API_KEY", "google-key")
    async with served("gemini", Says("ok")) as (model, server):
        await call(model)
    assert server.headers[0]["Authorization"] == "Bearer google-key"


@pytest.mark.parametrize(
    ("service", "name", "label", "seller"),
    [
        ("gemini", "gemini-2.5-flash", "gcp.gemini", "google"),
        ("azure", "gpt-5-mini", "azure.ai.openai", "azure"),
        ("openai", "gpt-5-mini", "openai", "openai"),
        ("anthropic", "claude-sonnet-5-5", "anthropic", "anthropic"),
        ("bedrock", "us.anthropic.claude-sonnet-5-5", "aws.bedrock", "aws"),
    ],
)
async def test_a_model_is_labelled_and_priced_as_its_provider(service, name, label, seller):
    async with served(service, spec=f"{service}:{name}") as (model, _):
        assert (provider_name(model), (await list_price(model, name)).provider) == (label, seller)


@pytest.mark.slow
def test_no_sdk_is_imported_until_a_model_is_opened():
    code = "import sys, weir.actors; print({'openai', 'anthropic', 'ollama'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
