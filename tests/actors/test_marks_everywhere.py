"""Marks inside generated types: each is enforced at every exit, or its type is refused."""

import dataclasses
import itertools
import logging
import random
from contextlib import suppress
from typing import Generic, NamedTuple, NewType, TypeVar
from urllib.parse import quote

import msgspec
import pydantic
import pytest
from typing_extensions import TypeAliasType, TypedDict

from tests.support import TEXTS, Note, watch
from weir.actors import Models, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import (
    Actor,
    Boundary,
    Bus,
    Clippable,
    Message,
    Pinned,
    Question,
    Secret,
    Spillable,
)
from weir.bus.errors import ConfigError, Waiting
from weir.bus.events import Event
from weir.journal import Journal

T = TypeVar("T")

TELLTALE = "Zq7Xw"
SECRET = f"{TELLTALE}/k+y {TELLTALE}"
SEEDS = range(40)

_numbers = itertools.count()


class Box(Message, Generic[T]):
    item: T


@dataclasses.dataclass
class DataBox(Generic[T]):
    item: T


class Opaque:
    pass


class Limit(Message):
    limit: Pinned[int]


def fresh():
    return f"Type{next(_numbers)}"


def message_of(hint, base=Message):
    return msgspec.defstruct(fresh(), [("item", hint)], bases=(base,))


def record(make):
    def wrap(hint, value):
        cls = make(hint)
        return cls, cls(item=value)

    return wrap


def beside(other):
    """In a list, since a union can hold only one kind of text and one kind of object."""
    return lambda hint, value: (other | list[hint], [value])


def subclass_of_generic(hint, value):
    cls = msgspec.defstruct(fresh(), [], bases=(Box,), namespace={"__orig_bases__": (Box[hint],)})
    return cls, cls(value)


def new_type(hint, value):
    return NewType("Named", list[hint]), [value]


# Each puts a type and a value of it inside another.
ANYWHERE = [
    lambda hint, value: (list[hint], [value]),
    lambda hint, value: (tuple[hint, ...], (value,)),
    lambda hint, value: (tuple[int, hint], (1, value)),
    lambda hint, value: (dict[str, hint], {"key": value}),
    lambda hint, value: (hint | None, value),
    lambda hint, value: (Box[hint], Box(value)),
    record(message_of),
    subclass_of_generic,
    new_type,
    beside(Clippable),
    beside(Spillable),
    beside(Secret),
]
IN_ARGUMENTS = [
    *ANYWHERE,
    lambda hint, value: (DataBox[hint], DataBox(value)),
    record(lambda hint: dataclasses.make_dataclass(fresh(), [("item", hint)], frozen=True)),
    record(lambda hint: TypedDict("Typed", {"item": hint})),
]
IN_JOURNALS = [*IN_ARGUMENTS, record(lambda hint: NamedTuple("Named", [("item", hint)]))]
IN_RESULTS = [
    *IN_JOURNALS,
    lambda hint, value: (tuple[Opaque, hint], (Opaque(), value)),
    lambda hint, value: (TypeAliasType("Alias", list[T], type_params=(T,))[hint], [value]),
    lambda hint, value: (list[hint] | list[int] | Opaque, [value]),
]
SECRETS = [(Secret, SECRET), (dict[Secret, int], {SECRET: 1}), (frozenset[Secret], {SECRET})]


def generated(seed, wrappers, leaves):
    """The seed picks the outermost wrapper in turn, so that a few cover them all. Zero has none."""
    chance = random.Random(seed)
    hint, value = chance.choice(leaves)
    inner = chance.choices(wrappers, k=chance.randrange(3))
    for wrap in (*inner, wrappers[seed % len(wrappers)]) if seed else ():
        hint, value = wrap(hint, value)
    return hint, value


def annotated(function, **hints):
    function.__annotations__ = hints
    return function


class Said(Event):
    words: str


async def careless(ctx):
    """Put the secret at each exit that a handler has."""
    words = f"It is {SECRET}, or {quote(SECRET)}."
    ctx.emit(Said(words))
    ctx.annotate({"words": words})
    await ctx.tell(CRASHER, Note(words))
    await ctx.ask(READER, Text(words))
    raise ValueError(words)


async def crash(note, ctx):
    raise ValueError(note.text)


CRASHER = Actor("crasher", Boundary(Note, None), crash)
READER = llm("reader", TEXTS, f"Guard {SECRET}.")


def fetch_once(prompt):
    return Call("fetch") if prompt.tools and not prompt.results else "Done."


def from_a_request(hint, value):
    async def handle(request, ctx):
        await careless(ctx)

    kind = message_of(hint)
    assert TELLTALE not in repr(kind(value))
    return Boundary(kind, Text), handle, kind(value), []


def from_a_step(hint, value):
    async def work(ctx):
        return value

    async def handle(request, ctx):
        await ctx.step("fetch", work, effect="read_only", returns=hint)
        await careless(ctx)

    return TEXTS, handle, Text("go"), []


def from_an_answer(hint, value):
    async def handle(request, ctx):
        await ctx.question("Which key?", hint)
        await careless(ctx)

    return TEXTS, handle, Text("go"), []


def from_a_tool(hint, value):
    async def fetch():
        return value

    async def handle(request, ctx):
        await ctx.ask(agent, request)
        await careless(ctx)

    agent = llm("agent", TEXTS, "", tools=[annotated(fetch, **{"return": hint})])
    return TEXTS, handle, Text("go"), [agent]


@pytest.mark.parametrize("journaled", [False, True])
@pytest.mark.parametrize(
    ("source", "wrappers"),
    [
        (from_a_request, ANYWHERE),
        (from_an_answer, IN_ARGUMENTS),
        (from_a_step, IN_JOURNALS),
        (from_a_tool, IN_RESULTS),
    ],
)
@pytest.mark.slow
async def test_a_secret_reaches_no_exit(source, wrappers, journaled, tracing, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    for seed in SEEDS:
        hint, value = generated(seed, wrappers, SECRETS)
        boundary, handle, request, calls = source(hint, value)
        actor, model = (
            Actor("a", boundary, handle, calls=[CRASHER, READER, *calls]),
            ScriptedModel(then=fetch_once),
        )
        bus = Bus(actor).provide(Models(fallback=model)).observe(tracing.provider, record="prompts")
        if journaled:
            bus = bus.with_journal(Journal(tmp_path / f"{seed}.db"))
        async with bus, bus.session() as session:
            stream, turn = session.events(), session.start(actor, request)
            if source is from_an_answer:
                question = await anext(e async for e in session.events() if isinstance(e, Question))
                with suppress(Waiting):
                    await turn.result() if journaled else None
                turn = await session.answer(question.id, msgspec.to_builtins(value))
            with pytest.raises(Exception, match="It is <secret:") as failure:
                await turn.result()
        exits = {
            "model": model.prompts,
            "span": [span.to_json() for span in tracing.spans],
            "event": [msgspec.json.encode(event) async for event in stream],
            "log": caplog.text,
            "error": [failure.value, vars(failure.value), bus.dead_letters],
            "journal": [file.read_bytes() for file in tmp_path.glob(f"{seed}.db*")],
        }
        tracing.clear()
        assert all(exits[name] for name in exits if journaled or name != "journal")
        assert [name for name, told in exits.items() if TELLTALE in str(told)] == [], hint


@pytest.mark.parametrize("seed", SEEDS)
async def test_an_event_and_a_repr_mask_a_secret_that_the_session_has_not_met(seed):
    hint, value = generated(seed, IN_JOURNALS, SECRETS)
    event = message_of(hint, Event)(value)

    async def handle(request, ctx):
        ctx.emit(event)
        return request

    actor = Actor("a", TEXTS, handle)
    _, events = await watch(Bus(actor), actor, Text("go"))
    assert type(event) in map(type, events)
    assert TELLTALE not in str([event, msgspec.json.encode(events)])


async def given_to_a_tool(hint, written, **pins):
    """What a tool gets for what a model wrote, in a session that knows the secret."""
    got = []

    async def use(item):
        got.append(item)

    login = message_of(Secret)
    model = ScriptedModel(Call("use", {"item": msgspec.to_builtins(written)}), "Done.")
    agent = llm("a", Boundary(login, Text), "", tools=[annotated(use, item=hint)], model=model)
    async with Bus(agent) as bus:
        await bus.ask(agent, login(SECRET), pins=pins)
    return msgspec.json.encode(got).decode()


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_model_cannot_set_a_pin(seed):
    hint, written = generated(seed, IN_ARGUMENTS, [(Limit, Limit(9999))])
    assert '"limit":45' in await given_to_a_tool(hint, written, limit=45)


async def test_a_pin_can_be_the_argument_of_a_generic():
    assert await given_to_a_tool(Box[Pinned[int]], Box(9999), item="45") == '[{"item":45}]'


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_placeholder_turns_back_wherever_a_secret_is_declared(seed):
    leaves = [(Secret, "<secret:item>"), (dict[Secret, int], {"<secret:item>": 1})]
    assert SECRET in await given_to_a_tool(*generated(seed, IN_ARGUMENTS, leaves))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("mark", "sign"), [(Clippable, "[cut]"), (Spillable, '"chars":5000')])
async def test_long_text_is_cut_wherever_it_is_marked(seed, mark, sign):
    async def handle(request, ctx):
        return Text(msgspec.json.encode(request).decode())

    hint, value = generated(seed, ANYWHERE, [(mark, "x" * 5_000)])
    kind = message_of(hint)
    actor = Actor("a", Boundary(kind, Text, max_request_bytes=200), handle)
    turn, _ = await watch(Bus(actor), actor, kind(value))
    assert sign in turn.reply.text


class Pair(NamedTuple):
    key: Secret


class Model(pydantic.BaseModel):
    limit: Pinned[int]


@pytest.mark.parametrize(
    ("hint", "remedy"),
    [
        (list[Pinned[int]], r"write Pinned\[list\[X\]\]"),
        (Clippable | dict[Pinned[str], int], r"write Pinned\[list\[X\]\]"),
        (Pinned[Clippable | list[Secret]], "Keep the secret in a dependency"),
        (Pinned[NewType("Key", Secret)], "Keep the secret in a dependency"),
        (dict[Clippable, int], "Make the keys plain str"),
        (Pair, "Make it a plain Message"),
        (Model, "Move the field to a Message"),
    ],
)
def test_a_mark_that_cannot_be_enforced_is_refused_with_the_remedy(hint, remedy):
    def use(item): ...

    with pytest.raises(ConfigError, match=remedy):
        llm("a", TEXTS, "", tools=[annotated(use, item=hint)])
