from functools import partial
from itertools import pairwise

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strands.types.exceptions import ContextWindowOverflowException

from tests.support import TEXTS, ask
from weir.actors import AgentLimits, AgentStopped, Models, Text, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus, Context

TASK = "Pay invoice 7, once."


@tool(supersedes="page")
async def visit(n: int) -> str:
    if n < 0:
        raise LookupError("no such page")
    return f"Page {n}\n" + f"<body {n}> " * 300


async def read(n: int) -> str:
    return f"File {n}\n" + f"<text {n}> " * 300


@tool(effect="irreversible")
async def pay(invoice: int) -> str:
    return f"Paid invoice {invoice}\n" + "receipt " * 300


async def write(content: str) -> str:
    return "written"


def calls(name, count):
    return [Call(name, {"n": n}) for n in range(count)]


async def play(*moves, **limits):
    model = ScriptedModel(*moves, "done")
    limits = AgentLimits(max_turns=300, **limits)
    agent = llm("a", TEXTS, "", tools=[visit, read, pay, write], limits=limits)
    await ask(agent, Text(TASK), model)
    return model.prompts


async def test_a_page_shrinks_as_soon_as_another_supersedes_it_and_a_failure_does_not():
    last = (await play(Call("read", {"n": 0}), *calls("visit", 2), Call("visit", {"n": -1})))[-1]
    file, old, current, failure = last.results
    assert "<text 0>" in file
    assert old == "Page 0 [rest dropped]"
    assert "<body 1>" in current
    assert failure == "LookupError: no such page"


async def test_other_results_stay_until_the_budget_and_then_the_oldest_shrink():
    prompts = await play(*calls("read", 8), max_context_chars=20_000)
    whole = [[n for n in range(8) if f"<text {n}>" in prompt] for prompt in prompts]
    assert whole[6] == [0, 1, 2, 3, 4, 5]
    assert whole[7] == [5, 6]
    assert prompts[7].results[0] == "File 0 [rest dropped]"
    assert max(prompt.context_chars for prompt in prompts) <= 20_000


async def test_bulky_arguments_shrink_too():
    prompts = await play(*[Call("write", {"content": "x" * 4000})] * 10, max_context_chars=10_000)
    assert max(prompt.context_chars for prompt in prompts) <= 10_000
    assert len(prompts[-1].results) >= 6
    assert "x…[cut]" in prompts[-1]


@pytest.mark.parametrize(("name", "budget"), [("visit", 100_000), ("read", 8_000)])
async def test_a_long_run_folds_and_keeps_the_task_the_irreversible_and_the_latest(name, budget):
    prompts = await play(Call("pay", {"invoice": 7}), *calls(name, 120), max_context_chars=budget)
    assert all(TASK in prompt and "Paid invoice 7" in prompt for prompt in prompts[1:])
    last = prompts[-1]
    shown = [result for result in last.results if "Paid" not in result]
    assert f"{name} ×{120 - len(shown)}" in last.texts[1]
    assert [result.split()[1] for result in shown[-5:]] == ["115", "116", "117", "118", "119"]
    assert max(prompt.context_chars for prompt in prompts) < min(budget, 15_000)


async def test_between_batches_all_but_the_newest_page_is_an_unchanged_prefix():
    prompts = await play(*calls("visit", 100))
    changed = sum(
        after.messages[: len(before.messages) - 1] != before.messages[:-1]
        for before, after in pairwise(prompts)
    )
    assert 0 < changed <= 5


def with_window(chars, *moves):
    moves = list(moves)

    def rule(prompt):
        if prompt.context_chars > chars:
            return ContextWindowOverflowException("too long")
        return moves.pop(0) if moves else "done"

    return ScriptedModel(then=rule)


async def test_the_task_and_the_irreversible_survive_a_providers_overflow():
    model = with_window(1_500, Call("pay", {"invoice": 7}), *calls("read", 6))
    assert await ask(llm("a", TEXTS, "", tools=[pay, read]), Text(TASK), model) == Text("done")
    assert all(TASK in prompt and "Paid invoice 7" in prompt for prompt in model.prompts[1:])
    assert "File 5" in model.prompts[-1]
    assert len(model.prompts) <= 8 + 3


@pytest.mark.parametrize(("window", "most_calls"), [(10, 1), (200, 6)])
async def test_a_hopeless_overflow_ends_in_a_bounded_number_of_calls(window, most_calls):
    model = with_window(window, Call("pay", {"invoice": 7}))
    with pytest.raises(AgentStopped) as stop:
        await ask(llm("a", TEXTS, "", tools=[pay]), Text(TASK), model)
    assert stop.value.reason == "context_overflow"
    assert len(model.prompts) <= most_calls
    assert ("Paid invoice 7" in str(stop.value)) == (window == 200)


async def test_a_task_over_the_budget_is_refused_without_a_call():
    model = ScriptedModel()
    with pytest.raises(AgentStopped, match="over max_context_chars=100"):
        await ask(
            llm("a", TEXTS, "", limits=AgentLimits(max_context_chars=100)), Text("x" * 99), model
        )
    assert not model.prompts


async def test_old_prose_beside_stubs_goes_before_a_newer_result():
    chatty = [["thinking " * 550, call] for call in calls("visit", 3)]
    moves = *chatty, Call("read", {"n": 7}), Call("visit", {"n": 4})
    assert "<text 7>" in (await play(*moves, max_context_chars=20_000))[-1]


async def test_a_short_result_beside_a_superseded_page_is_not_folded_away():
    first = [Call("write", {"content": "x"}), Call("visit", {"n": 0})]
    assert "written" in (await play(first, *calls("visit", 40)))[-1].results


async def chat(model, *lines, tools=(read,), **limits):
    limits = AgentLimits(max_turns=300, **limits)
    agent = llm("a", TEXTS, "", tools=tools, conversation=True, limits=limits)
    async with Bus(agent).provide(Models(model)) as bus, bus.session() as session:
        for line in lines:
            await session.ask(agent, Text(line))
    return model.prompts


ALLERGY = "I am allergic to walnuts."


async def test_one_huge_turn_gives_way_itself_and_erases_nothing_else():
    huge = [Call("write", {"content": "x"}), *calls("read", 15)]
    model = ScriptedModel("Noted.", Call("write", {"content": "x"}), huge, "Read.", "A sponge.")
    lines = ALLERGY, "Read it all.", "Suggest a cake."
    *_, during, later = await chat(model, *lines, tools=[read, write], max_context_chars=20_000)
    assert all(ALLERGY in prompt and "Noted." in prompt for prompt in (during, later))
    assert during.results[:2] == ["written", "written"]
    assert all("Ask for less at a time" in result for result in during.results[2:])
    assert during.context_chars <= 20_000


async def test_the_users_words_outlast_the_agents_own():
    lines = [ALLERGY, *(f"Question {n}" for n in range(60))]
    model = ScriptedModel(*[Call("read", {"n": 0}), "A long answer. " * 100] * len(lines))
    last = (await chat(model, *lines, max_context_chars=20_000))[-1]
    assert [line for line in lines if not any(line in text for text in last.texts)] == []
    assert "earlier actions, not shown" in last


async def test_the_users_words_outlast_the_agents_own_while_the_irreversible_record_grows():
    lines = [ALLERGY, *(f"Pay invoice {n}" for n in range(30))]
    turns = ([Call("pay", {"invoice": n * 10}), "A long answer. " * 100] for n in range(30))
    model = ScriptedModel("Noted.", *(move for turn in turns for move in turn))
    last = (await chat(model, *lines, tools=[pay], max_context_chars=8_000))[-1]
    assert [line for line in lines if not any(line in text for text in last.texts)] == []


async def test_of_the_users_words_a_pasted_page_goes_before_a_short_old_fact():
    lines = [ALLERGY, *(f"Page {n}: " + "pasted " * 400 for n in range(20))]
    last = (await chat(ScriptedModel(then="ok"), *lines, max_context_chars=20_000))[-1]
    assert (ALLERGY in last, "Page 0:" in last, "Page 19:" in last) == (True, False, True)
    assert "earlier messages are no longer shown" in last


async def test_a_history_is_rewritten_seldom():
    prompts = await play(*calls("read", 100), max_context_chars=50_000)
    rewrites = sum(b.messages[: len(a.messages)] != a.messages for a, b in pairwise(prompts))
    assert 0 < rewrites <= 12  # of 100 turns, where 15 results fill the budget


SIZES = st.sampled_from([1, 200, 3_000, 15_000])
TURNS = st.lists(st.lists(SIZES, min_size=1, max_size=6), max_size=4)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from([1, 300, 3_000]), TURNS, SIZES), min_size=1, max_size=12))
@pytest.mark.slow
def test_any_conversation_fits_keeps_its_request_and_pairs_each_call_with_its_result(requests):
    async def fetch(size: int) -> str:
        return "r" * size

    lines, moves = [], []
    for n, (said, turns, answer) in enumerate(requests):
        lines.append(f"<{n}>" + "u" * said)
        moves += [(n, [Call("fetch", {"size": size}) for size in turn]) for turn in turns]
        moves.append((n, "a" * min(answer, 3_000)))
    model = ScriptedModel(*(move for _, move in moves))
    prompts = anyio.run(partial(chat, model, *lines, tools=[fetch], max_context_chars=12_000))
    for (n, _), prompt in zip(moves, prompts, strict=True):
        assert (lines[n] in prompt, prompt.context_chars <= 12_000) == (True, True)
        roles = [message["role"] for message in prompt.messages]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
        for asked, answered in pairwise(prompt.messages):
            assert ids(asked, "toolUse") == ids(answered, "toolResult")


def ids(message, kind):
    return [block[kind]["toolUseId"] for block in message["content"] if kind in block]


async def test_the_stub_of_a_page_keeps_an_irreversible_step_that_ran_inside_its_call():
    async def order(ctx) -> None:
        ctx.describe("placed order 7")

    @tool(effect="idempotent", supersedes="page")
    async def click(buys: bool, ctx: Context) -> str:
        if buys:
            await ctx.step("order", order, effect="irreversible")
        return "A page\n" + "of text " * 100

    model = ScriptedModel(Call("click", {"buys": True}), Call("click", {"buys": False}), "Done.")
    await ask(llm("agent", TEXTS, "", tools=[click]), Text("Buy it"), model)
    assert model.prompts[-1].results[0].endswith("]\nDone: placed order 7")
