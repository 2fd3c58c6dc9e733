import threading

import anyio
import pytest

from tests.support import NOTES, TEXTS, Gate, Note, ask, echo, settle
from weir.actors import Dep, Models, Text, llm
from weir.actors.patterns import GraphStopped, Node, graph
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Bus, Context, Message, Pinned
from weir.bus.errors import ActorFailed, ConfigError, DeadlineExceeded


class Good(Message, tag=True):
    text: str


class Bad(Message, tag=True):
    text: str


class Items(Message):
    notes: list[Note]


async def judge(task: Note) -> Good | Bad:
    return Good(task.text) if "good" in task.text else Bad(task.text)


async def split(task: Note) -> Items:
    return Items([Note(word) for word in task.text.split()])


async def test_a_pipeline_of_functions_needs_no_model():
    def upper(task: Note) -> Good:
        return Good(task.text.upper())

    async def both(task: Note, upper: Good) -> Note:
        return Note(f"{task.text} {upper.text}")

    assert await ask(graph("g", NOTES, [upper, both]), Note("hi")) == Note("hi HI")


@pytest.mark.parametrize(("text", "reply"), [("good", "praised None"), ("poor", "None blamed")])
async def test_a_join_does_not_wait_for_the_branch_that_was_not_taken(text, reply):
    async def praise(judge: Good) -> Good:
        return Good("praised")

    async def blame(judge: Bad) -> Bad:
        return Bad("blamed")

    async def join(praise: Good | None, blame: Bad | None) -> Note:
        return Note(f"{praise and praise.text} {blame and blame.text}")

    assert await ask(graph("g", NOTES, [judge, praise, blame, join]), Note(text)) == Note(reply)


@pytest.mark.parametrize("text", ["a b c d e", ""])
async def test_fan_out_over_a_list_keeps_its_order_and_its_limit(text):
    async def join(each: list[Note]) -> Note:
        return Note(" ".join(note.text for note in each))

    gate = Gate()
    each = Node(Actor("each", NOTES, gate), each="split.notes", concurrency=2)
    flow = graph("g", NOTES, [split, each, join])
    async with Bus(flow) as bus, bus.session() as session:
        turn = session.start(flow, Note(text))
        await settle()
        assert gate.entered == text.split()[:2]
        gate.open()
        assert await turn.result() == Note(text)


@pytest.mark.parametrize("ending", ["early return", "crash"])
async def test_the_end_of_a_graph_cancels_what_still_runs(ending):
    async def check(task: Note) -> Bad | Good:
        await settle()
        return Bad("early") if ending == "early return" else 1 / 0

    async def last(check: Good, slow: Note) -> Bad:
        return Bad(slow.text)

    gate = Gate()
    flow = graph("g", Boundary(Note, Bad), [Actor("slow", NOTES, gate), check, last])
    if ending == "crash":
        with pytest.raises(ActorFailed, match=r"g\.check raised ZeroDivisionError"):
            await ask(flow, Note("x"))
    else:
        assert await ask(flow, Note("x")) == Bad("early")
    assert gate.cancelled == ["x"]


def review_cycle(*more):
    async def review(writer: Text) -> Good | Bad:
        return Good(writer.text) if "3" in writer.text else Bad(f"Not {writer.text}")

    async def publish(review: Good) -> Text:
        return Text(review.text)

    writer = Node(llm("writer", TEXTS, ""), after={"review": Bad}, max_visits=3)
    return graph("g", TEXTS, [writer, review, publish, *more])


async def test_a_revisited_agent_starts_clean_but_for_its_own_last_output():
    model = ScriptedModel("draft 1", "draft 2", "draft 3")
    assert await ask(review_cycle(), Text("Write."), model) == Text("draft 3")
    assert model.prompts[0].texts == ["Write."]
    assert [len(prompt.messages) for prompt in model.prompts] == [1, 1, 1]
    assert model.prompts[2].texts[0].split("\n\n") == [
        "[task]\nWrite.",
        '[review]\n{"type":"Bad","text":"Not draft 2"}',
        "[your last output]\ndraft 2",
    ]


async def test_a_cycle_ends_at_its_bound():
    async def give_up(review: Bad) -> Text:
        return Text(f"Gave up: {review.text}")

    model = ScriptedModel(then="the same")
    with pytest.raises(GraphStopped, match="writer reached max_visits=3"):
        await ask(review_cycle(), Text("Write."), model)
    assert await ask(review_cycle(give_up), Text("Write."), model) == Text("Gave up: Not the same")
    assert len(model.prompts) == 6


async def test_two_nodes_that_take_the_same_feedback_both_get_it():
    async def words(task: Note, review: Bad | None) -> Note:
        return Note("new" if review else "old")

    async def review(words: Note, art: Note) -> Good | Bad:
        seen.append((words.text, art.text))
        return (Bad if len(seen) == 1 else Good)("")

    seen, heads = [], [Node(words, name=name, max_visits=3) for name in ("words", "art")]
    await ask(graph("g", Boundary(Note, Good), [*heads, review]), Note())
    assert seen == [("old", "old"), ("new", "new")]


async def test_a_node_that_takes_the_task_runs_without_its_optional_inputs():
    async def extra(judge: Good) -> Good | None:
        return judge

    async def last(task: Note, extra: Good | None) -> Note:
        return Note(f"{task.text} {extra}")

    async def other(judge: Bad) -> Bad:
        return judge

    async def end(last: Note, other: Bad | None) -> Note:
        return last

    flow = graph("g", NOTES, [judge, extra, other, last, end])
    assert await ask(flow, Note("poor")) == Note("poor None")


async def test_a_plain_function_can_run_for_each_item():
    def upper(item: Note, suffix: Pinned[str]) -> Note:
        return Note(item.text.upper() + suffix)

    def join(upper: list[Note]) -> Note:
        return Note(" ".join(note.text for note in upper))

    flow = graph("g", NOTES, [split, Node(upper, each="split.notes"), join])
    assert await ask(flow, Note("a b"), pins={"suffix": "!"}) == Note("A! B!")


async def test_a_sync_function_that_ends_too_late_fails_and_the_error_says_what_was_done(clock):
    entered, release = threading.Event(), threading.Event()

    async def pay(task: Note, ctx: Context) -> Good:
        async def work(ctx):
            ctx.describe("Paid 5")

        await ctx.step("pay", work, effect="irreversible")
        return Good("")

    def slow(pay: Good) -> Note:
        entered.set()
        release.wait(30)
        return Note()

    flow = graph("g", NOTES, [pay, Node(slow, timeout=1)])
    async with Bus(flow) as bus, bus.session() as session:
        turn = session.start(flow, Note())
        await anyio.to_thread.run_sync(entered.wait)
        await clock.advance(2)
        release.set()
        with pytest.raises(DeadlineExceeded, match="steps so far: Paid 5"):
            await turn.result()


async def test_dependencies_and_pins_reach_code_and_no_dependency_reaches_a_prompt():
    class Vault:
        key = "hunter2"

    async def unlock(task: Text, vault: Dep[Vault], limit: Pinned[int]) -> Note:
        return Note(f"{len(vault.key)} of {limit}")

    flow = graph("g", TEXTS, [unlock, Node(llm("say", TEXTS, ""), after=["unlock"])])
    model = ScriptedModel("ok")
    async with Bus(flow).provide(Models(model), Vault()) as bus:
        await bus.ask(flow, Text("go"), pins={"limit": 9})
    assert '[unlock]\n{"text":"7 of 9"}' in model.prompts[0]
    assert "hunter2" not in model.prompts[0]


@pytest.mark.parametrize(("node", "whole"), [(5, 60), (60, 5)])
async def test_a_timeout_names_the_node_and_cancels_it(clock, node, whole):
    gate = Gate()
    flow = graph("g", NOTES, [Node(Actor("slow", NOTES, gate), timeout=node)], timeout=whole)
    async with Bus(flow) as bus, bus.session() as session:
        turn = session.start(flow, Note("x"))
        await clock.advance(5.1)
        with pytest.raises(DeadlineExceeded, match="no reply in 5 s; slow was still working"):
            await turn.result()
    assert gate.cancelled == ["x"]


async def test_paths_do_not_depend_on_which_branch_ends_first():
    async def paths(delays):
        def branch(name, delay):
            async def handle(note, ctx):
                for _ in range(delay):
                    await anyio.lowlevel.checkpoint()
                return Note(ctx.path)

            return Actor(name, NOTES, handle)

        async def join(a: Note, b: Note) -> Note:
            return Note(f"{a.text} {b.text}")

        return await ask(graph("g", NOTES, [*map(branch, "ab", delays), join]), Note())

    assert await paths([0, 20]) == await paths([20, 0])


async def takes_items(judge: Items) -> Note: ...
async def takes_good(judge: Good) -> Note: ...
async def takes_nothing() -> Note: ...
async def takes_a_stranger(stranger: Note) -> Note: ...
async def takes_a_text_task(task: Text) -> Note: ...
async def untyped(task: Note): ...
async def head(task: Note, tail: Bad | None) -> Good: ...
async def eager(task: Note, tail: Bad) -> Good: ...
async def tail(head: Good) -> Bad | Note: ...
async def if_good(judge: Good) -> Good: ...
async def if_bad(judge: Bad) -> Bad: ...
async def needs_both(if_good: Good, if_bad: Bad) -> Note: ...


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ([], "has no node"),
        ([judge, takes_items], r"takes Items from judge, which gives Good \| Bad"),
        ([takes_a_text_task], "takes Text, but the task has the type Note"),
        ([judge, takes_good], "judge can give Bad, which no node takes"),
        ([takes_nothing], "takes_nothing is unreachable"),
        ([judge, if_good, if_bad, needs_both], "needs two branches of judge that exclude"),
        ([takes_a_stranger], "there is no such node"),
        ([head, tail], "that cycle has no bound"),
        ([Node(head, max_visits=0), tail], "max_visits is 0"),
        ([Node(eager, name="head", max_visits=2), tail], "has not run at its first visit"),
        ([untyped], "give untyped a return type"),
        ([judge, judge], "two nodes named 'judge'"),
        ([split, Node(Actor("each", NOTES, echo), each="split.nope")], "is not a list"),
        ([split, Node(Actor("e", Boundary(Good, Note), echo), each="split.notes")], "takes Good"),
    ],
)
def test_building_rejects(nodes, problem):
    with pytest.raises(ConfigError, match=problem):
        graph("g", NOTES, nodes)
