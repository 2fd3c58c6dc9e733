"""Where cache marks go on the wire, and the modelled bill that comes of them."""

import json
from contextlib import asynccontextmanager

import pytest
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel

from benchmarks.bill import WORK, purchase
from tests.actors.providers.support import served
from tests.actors.wire import Says, wire_server
from tests.actors.wire.metered import metered
from tests.support import TEXTS, ask
from weir.actors import AgentLimits, Text, llm, tool
from weir.actors.testing import Call
from weir.shopsite._apps import PATTERNS
from weir.shopsite._bill import Bill, Block

both = pytest.mark.parametrize("service", ["anthropic", "bedrock"])
RULES = "Mind the rules. " * 200


async def read(n: int) -> str:
    return f"Document {n}\n" + f"<body {n}> " * 300


visit = tool(read, name="visit", supersedes="page")


def reader(**options):
    return llm("a", TEXTS, RULES, tools=[read, visit], **options)


def playing(*moves):
    moves = iter(moves)
    return lambda prompt: next(moves, "done")


def calls(name, count):
    return [Call(name, {"n": n}) for n in range(count)]


@both
@pytest.mark.parametrize(
    ("work", "at_most"),
    [
        ("Demo purchase", {"loop": 0.9, "planner": 1.2}),
        ("Long purchase", {"loop": 0.65, "planner": 0.9}),
        ("30 reads of 8 KB", {"defaults": 1.05, "supersedes": 0.65}),
    ],
)
@pytest.mark.slow
async def test_the_modelled_bill_against_a_cached_plain_loop(service, work, at_most):
    plain, sides = WORK[work]
    base = (await plain(service=service)).bill
    assert base.read_tokens > base.input_tokens / 2
    for name, side in sides.items():
        meter = await side(service=service)
        assert meter.server.rejections == []
        assert meter.bill.dollars <= at_most[name] * base.dollars, name


@both
@pytest.mark.slow
async def test_no_request_of_the_long_purchase_is_rejected_for_its_thinking(service):
    for side in WORK["Long purchase"][1].values():
        assert (await side(service=service, thinking=300)).server.rejections == []


@both
async def test_thinking_is_kept_until_a_rewrite_and_again_after_it(service):
    async with metered(playing(*calls("read", 9)), service=service, thinking=300) as (model, meter):
        await ask(reader(limits=AgentLimits(max_context_chars=20_000)), Text("Go"), model)
    assert (meter.thoughts, meter.server.rejections) == ([0, 1, 2, 3, 4, 5, 6, 0, 1, 2], [])


@both
async def test_a_page_that_will_be_replaced_is_never_written_to_the_cache(service):
    async with metered(playing(*calls("visit", 10)), service=service) as (model, meter):
        await ask(reader(), Text("Go"), model)
    page_tokens = len(await read(0)) / 4
    assert meter.bill.written_tokens < len(RULES) / 4 + 2 * page_tokens
    assert meter.bill.read_tokens > 10 * len(RULES) / 4


async def test_the_cache_is_still_found_after_a_turn_of_many_calls():
    async with metered(playing(*calls("read", 3), calls("read", 12))) as (model, meter):
        await ask(reader(), Text("Go"), model)
    last = meter.server.requests[-1]
    assert meter.bill.written_tokens < len(json.dumps(last)) / 4  # so nothing was written twice
    assert json.dumps(last["messages"]).count("cache_control") == 2


@both
@pytest.mark.parametrize("pattern", PATTERNS)
async def test_every_pattern_of_the_shop_keeps_to_claudes_rules(service, pattern):
    meter = await purchase("short", pattern, service=service, thinking=300)
    assert (meter.server.rejections, meter.bill.calls > 1) == ([], True)


async def test_a_request_that_nothing_will_continue_caches_only_its_instructions():
    async with served("anthropic", Says("ok")) as (model, server):
        await ask(llm("a", TEXTS, RULES), Text("Go"), model)
    [request] = server.requests
    assert ["cache_control" in str(request[part]) for part in ("system", "messages")] == [
        True,
        False,
    ]


@asynccontextmanager
async def strands_own(*script):
    with wire_server(*script, dialect="anthropic") as server:
        options = {"model_id": "claude-sonnet-5-5", "max_tokens": 1_000}
        cache = CacheConfig(strategy="anthropic")
        model = AnthropicModel(client_args={"base_url": server.url}, cache_config=cache, **options)
        async with model.client:
            yield model, server


@pytest.mark.parametrize(
    ("serve", "mark"),
    [
        (lambda *s: served("openai", *s, spec="openai:gpt-5.6"), "prompt_cache_breakpoint"),
        (lambda *s: served("vllm", *s, spec="compat:anthropic/claude"), "cache_control"),
        (strands_own, "cache_control"),
    ],
    ids=["responses", "gateway", "strands"],
)
@pytest.mark.parametrize(("name", "lasts"), [("read", True), ("visit", False)])
async def test_elsewhere_too_only_a_result_that_lasts_is_marked(serve, mark, name, lasts):
    async with serve(*map(Says, calls(name, 2)), Says("ok")) as (model, server):
        await ask(reader(), Text("Go"), model)
    request = server.requests[-1]
    newest = (request.get("input") or request["messages"])[-1]
    assert ("<body 1>" in str(newest), mark in str(newest)) == (True, lasts)
    assert (mark in str(request), server.rejections) == (True, [])


@pytest.mark.parametrize("service", ["openai", "vllm", "ollama", "gemini"])
async def test_a_model_that_caches_by_itself_is_sent_no_marks(service):
    async with served(service, Says(Call("visit", {"n": 0})), Says("ok")) as (model, server):
        await ask(reader(), Text("Go"), model)
    assert not any(word in str(server.requests) for word in ("cache_control", "breakpoint"))


def test_the_bill_follows_the_documented_rules():
    def tokens(*requests):
        bill = Bill()
        for blocks in requests:
            bill.add(blocks, 0)
        return bill.read_tokens, bill.written_tokens

    start, filler = Block("start", 600, marked=True), Block("filler", 1)
    bare, end = start._replace(marked=False), Block("end", 1, marked=True)
    assert tokens([start], [start]) == (600, 600)
    assert tokens([bare], [start]) == (0, 600)
    assert tokens(*[[start._replace(tokens=511)]] * 2) == (0, 0)
    assert tokens([start], [filler, start]) == (0, 1_201)
    assert tokens([start], [bare, *[filler] * 18, end]) == (600, 619)
    assert tokens([start], [bare, *[filler] * 19, end]) == (0, 1_220)
