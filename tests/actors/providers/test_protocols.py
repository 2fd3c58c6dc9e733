"""What holds for every provider."""

import json
import threading
from base64 import b64encode
from contextlib import suppress

import pytest
from openai import BadRequestError
from strands import Agent, tool
from strands.models import BedrockModel
from strands.models.anthropic import AnthropicModel
from strands.models.ollama import OllamaModel
from strands.models.openai import OpenAIModel
from strands.models.openai_responses import OpenAIResponsesModel
from strands.types.exceptions import ContextWindowOverflowException, ModelThrottledException

from tests.actors.providers.support import (
    ONE,
    TWO,
    call,
    every_protocol,
    every_service,
    foreign_turn,
    served,
    user,
)
from tests.actors.wire import Breaks, Fails, Raw, Says, Thinks, sse
from tests.actors.wire.services import chunk
from weir.actors._models.failures import StreamError, diagnose
from weir.actors._models.providers import lines
from weir.actors.testing import Call
from weir.cli._wire.chat import DONE

IMAGE = {"image": {"format": "png", "source": {"bytes": b"\x89PNG a picture"}}}
DOCUMENT = {"document": {"format": "pdf", "name": "terms", "source": {"bytes": b"%PDF a document"}}}


async def failure_of(service, *script):
    async with served(service, *script) as (model, _):
        try:
            await call(model)
        except Exception as error:
            return error
    raise AssertionError("the call succeeded")


async def test_what_is_known_of_a_model_follows_its_configuration():
    async with served("anthropic", Says("ok")) as (model, _):
        assert model.model_info.limits.context_window > 100_000
        model.update_config(context_window_limit=5_000)
        assert model.model_info.limits.context_window == 5_000


@every_service
async def test_a_turn_with_thinking_and_parallel_calls_is_accepted_back(service):
    first = Says([Thinks("Two sums."), "Adding.", ONE, TWO])
    async with served(service, first, Says("Done.")) as (model, server):
        reply = await call(model)
        assert (reply.stop, reply.text) == ("tool_use", "Adding.")
        assert [use["input"] for use in reply.calls] == [{"a": 1}, {"a": 2}]
        assert (reply.usage["outputTokens"], reply.usage["totalTokens"]) == (10, 110)
        assert (await call(model, [user("Go."), *reply.turn])).stop == "end_turn"
    assert (server.rejections, len(server.connections)) == ([], 1)


@every_service
async def test_another_models_calls_are_accepted_with_no_tools_on_offer(service):
    async with served(service, Says("Done.")) as (model, _):
        assert (await call(model, foreign_turn(), tools=[])).text == "Done."


@every_service
async def test_a_plain_strands_agent_can_use_the_model(service):
    @tool
    def add(a: int) -> int:
        """Add one."""
        return a + 1

    async with served(service, Says([Thinks("Hm."), ONE]), Says("Two.")) as (model, server):
        agent = Agent(model, tools=[add], callback_handler=None)
        assert str(await agent.invoke_async("Go.")).strip() == "Two."
    assert server.rejections == []


@pytest.mark.parametrize(
    ("service", "base"),
    [
        ("anthropic", AnthropicModel),
        ("bedrock", BedrockModel),
        ("ollama", OllamaModel),
        ("openai", OpenAIResponsesModel),
        ("vllm", OpenAIModel),
    ],
)
async def test_the_model_is_strands_class_with_no_private_name_overridden(service, base):
    async with served(service) as (model, _):
        assert isinstance(model, base)
    ours = [cls for cls in type(model).__mro__ if cls.__module__.startswith("weir")]
    private = {n for cls in ours for n in vars(cls) if n[0] == "_" and n[:2] != "__"}
    assert private & set(dir(base)) <= {"_abc_impl"}


@every_protocol
async def test_a_system_prompt_in_blocks_is_sent_whole(service):
    blocks = [{"text": "First rule."}, {"cachePoint": {"type": "default"}}, {"text": "Second."}]
    async with served(service, Says("ok")) as (model, server):
        await call(model, system=None, system_prompt_content=blocks)
    assert all(text in json.dumps(server.requests[0]) for text in ("First rule.", "Second."))


@every_protocol
@pytest.mark.parametrize("block", [IMAGE, DOCUMENT], ids=["image", "document"])
@pytest.mark.parametrize("sender", ["user", "tool"])
async def test_an_attachment_is_sent_or_refused_by_name(service, block, sender):
    messages = [user("Look.", block)] if sender == "user" else foreign_turn(block)
    async with served(service, Says("ok")) as (model, server):
        if (service, block) == ("ollama", DOCUMENT):
            with pytest.raises(TypeError, match="Ollama takes no document"):
                await call(model, messages)
            return
        with suppress(BadRequestError):  # from a server that takes no such part
            await call(model, messages)
    assert all("unknown variant" in rejection for rejection in server.rejections)
    [media] = block.values()
    assert b64encode(media["source"]["bytes"]).decode() in json.dumps(server.requests[0])


@pytest.mark.parametrize("service", ["anthropic", "bedrock", "openai", "vllm"])
async def test_arguments_are_passed_on_as_they_were_written(service):
    async with served(service, Says(Call("add", "{a: 1"))) as (model, _):
        events = [event async for event in model.stream([user("Go.")])]
    deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
    assert "".join(delta["toolUse"]["input"] for delta in deltas) == "{a: 1"


@every_protocol
async def test_the_output_limit_outranks_a_call(service):
    async with served(service, Says(ONE, "length")) as (model, _):
        assert (await call(model)).stop == "max_tokens"


@pytest.mark.parametrize(
    ("service", "answer", "kind"),
    [
        *((s, Says("Half", "dropped"), "transient") for s in ("anthropic", "bedrock", "ollama")),
        *((s, Says("Half", "dropped"), "transient") for s in ("openai", "vllm")),
        ("anthropic", Breaks("overloaded_error"), "throttled"),
        ("anthropic", Breaks("rate_limit_error"), "throttled"),
        ("anthropic", Breaks("api_error"), "transient"),
        ("anthropic", Breaks("timeout_error"), "transient"),
        ("anthropic", Breaks("invalid_request_error"), "permanent"),
        ("anthropic", Fails(529, code="overloaded_error"), "throttled"),
        ("bedrock", Breaks("throttlingException"), "throttled"),
        ("bedrock", Breaks("internalServerException"), "transient"),
        ("bedrock", Breaks("modelStreamErrorException"), "transient"),
        ("bedrock", Breaks("serviceUnavailableException"), "transient"),
        ("bedrock", Breaks("validationException"), "permanent"),
        ("bedrock", Says(ONE, "malformed_tool_use"), "transient"),
        ("bedrock", Says("", "malformed_model_output"), "transient"),
        ("openai", Breaks("server_error"), "transient"),
        ("openai", Breaks("rate_limit_exceeded"), "throttled"),
        ("openai", Breaks("server_is_overloaded"), "throttled"),
        ("openai", Breaks("context_length_exceeded"), "overflow"),
        ("openai", Breaks("insufficient_quota"), "permanent"),
        ("openai", Breaks("invalid_prompt"), "permanent"),
        ("openai", Raw([sse({"type": "error", "code": "server_error"})]), "transient"),
        ("openrouter", Breaks(502), "transient"),
        ("openrouter", Breaks(429), "throttled"),
        ("openrouter", Breaks(402), "permanent"),
        ("groq", Breaks("tool_use_failed"), "transient"),
        ("groq", Fails(400, code="tool_use_failed"), "transient"),
        ("gemini", Says("", "function_call_filter: MALFORMED_FUNCTION_CALL"), "transient"),
        ("gemini", Fails(400, "The input exceeds the maximum number of tokens"), "overflow"),
        ("vllm", Raw([b"data: {not JSON\n\n"]), "transient"),
        ("vllm", Raw([sse({"choices": "none"})]), "permanent"),
        ("ollama", Breaks(None, "error parsing tool call"), "transient"),
    ],
)
async def test_a_failure_is_diagnosed(service, answer, kind):
    assert diagnose(await failure_of(service, answer)).kind == kind


@pytest.mark.parametrize("service", ["anthropic", "ollama", "openai", "vllm"])
async def test_strands_own_exceptions_are_raised_from_the_sdks(service):
    for answer, expected in [
        (Fails(429), ModelThrottledException),
        (Fails(400, "over the context length"), ContextWindowOverflowException),
    ]:
        error = await failure_of(service, answer)
        assert (type(error), error.__cause__.status_code) == (expected, answer.status)


@pytest.mark.parametrize(
    ("service", "ping"), [("anthropic", sse({"type": "ping"})), ("openrouter", b": wait\n\n")]
)
async def test_a_keep_alive_is_passed_on_as_an_empty_event(service, ping):
    heard = threading.Semaphore(0)

    def pings():
        for _ in range(2):
            yield ping
            heard.acquire(timeout=30)

    async with served(service, Raw(pings())) as (model, _):
        stream = model.stream([user("Go.")])
        assert "messageStart" in await anext(stream)
        heard.release()
        assert await anext(stream) == {}
        heard.release()
        await stream.aclose()


async def test_a_whole_answer_does_not_wait_for_a_server_that_lingers(monkeypatch):
    monkeypatch.setattr("weir.actors._models.providers.http._DRAIN_S", 0)
    answered = threading.Event()

    def lingering():
        yield chunk({"content": "ok"}, "stop") + DONE
        answered.wait()

    async with served("vllm", Raw(lingering())) as (model, _):
        try:
            assert (await call(model)).text == "ok"
        finally:
            answered.set()


@pytest.mark.parametrize("size", [1, 2, 7, 1_000])
def test_lines_are_the_same_however_the_bytes_arrive(size):
    sent = 'data: {"a": "é\u2028"}\r\n\r\n: hi\nevent: x\ndata:{"b": "\\ud83d", "c": NaN}\n{"d": 1}'
    data, reader = sent.encode(), lines.Lines()
    read = [item for at in range(0, len(data), size) for item in reader.feed(data[at : at + size])]
    assert read + reader.end() == [{"a": "é\u2028"}, {"b": "?", "c": None}, {"d": 1}]


@pytest.mark.parametrize(("bound", "piece"), [("LINE", b"x" * 60), ("STREAM", b":\n" * 30)])
def test_a_line_and_a_stream_are_bounded(bound, piece, monkeypatch):
    monkeypatch.setattr(lines, f"MAX_{bound}_BYTES", 100)
    reader = lines.Lines()
    reader.feed(piece)
    with pytest.raises(StreamError, match="ran past"):
        reader.feed(piece)
