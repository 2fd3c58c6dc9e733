"""Tools as Python programmers write them: their constraints, defaults, words and wrappers."""

import dataclasses
import functools
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import annotated_types as at
import msgspec
import pydantic
import pydantic_ai
import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from typing_extensions import Doc

from tests.actors import postponed
from tests.support import TEXTS, Note, results_of
from weir.actors import Dep, Models, Text, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Approval, Bus, Context, Pinned, Secret
from weir.bus.errors import ConfigError, Waiting

REFUSED = "the input is not a valid"


def taking(hint, *default):
    """A tool that answers with the repr of what it is given."""

    def use(it):
        return repr(it)

    use.__annotations__, use.__defaults__ = {"it": hint}, default or None
    return use


async def given(function, *arguments):
    made = tool(function)
    return await results_of([made], *(Call(made.name, each) for each in arguments))


class Parcel(BaseModel):
    grams: int = Field(gt=0)
    to: str = "home"

    @pydantic.field_validator("to")
    @classmethod
    def shout(cls, to):
        return to + "!"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


@dataclasses.dataclass
class Box:
    side: Annotated[int, Field(le=9)]


@pydantic.dataclasses.dataclass
class Crate:
    side: int = Field(le=9)


class Slot(TypedDict):
    side: Annotated[int, Field(le=9)]


def day_first(text):
    return datetime.strptime(text, "%d/%m/%Y").date()


def even(number):
    assert number % 2 == 0, "it is odd"
    return number


@pytest.mark.parametrize(
    ("hint", "good", "arrives", "bad", "in_schema"),
    [
        (Annotated[float, Field(le=100)], 100, "100.0", 5_000, '"maximum":100'),
        (Annotated[float, Field(le=100)], 1, "1.0", "NaN", '"type":"number"'),
        (Annotated[float, Field(ge=0)], 1, "1.0", "inf", '"minimum":0'),
        (Annotated[int, at.Interval(gt=0, le=5)], 5, "5", 0, '"exclusiveMinimum":0'),
        (Annotated[str, at.MaxLen(2)], "ab", "'ab'", "abc", '"maxLength":2'),
        (Annotated[str, at.Predicate(str.islower)], "a", "'a'", "A", '"type":"string"'),
        (pydantic.PositiveInt, 1, "1", -1, '"exclusiveMinimum":0'),
        (pydantic.PositiveInt | None, None, "None", -1, '"exclusiveMinimum":0'),
        (list[pydantic.PositiveInt], [1], "[1]", [1, 0], '"exclusiveMinimum":0'),
        (pydantic.constr(pattern="^A", to_lower=True), "Ab", "'ab'", "b", '"pattern":"^A"'),
        (pydantic.conlist(int, max_length=1), [1], "[1]", [1, 2], '"maxItems":1'),
        (pydantic.condecimal(decimal_places=2), "1.50", repr(Decimal("1.50")), "1.505", "number"),
        (pydantic.HttpUrl, "http://a.test/", "HttpUrl('http://a.test/')", "a", '"format":"uri"'),
        (Annotated[int, AfterValidator(even)], 2, "2", 3, '"type":"integer"'),
        (
            Annotated[date, BeforeValidator(day_first)],
            "2/1/2020",
            repr(date(2020, 1, 2)),
            "x",
            "date",
        ),
        (Path, "a/b", repr(Path("a/b")), 5, '"format":"path"'),
        (list[Path], ["a"], repr([Path("a")]), [5], '"format":"path"'),
        (Parcel, {"grams": 1, "to": "a"}, "Parcel(grams=1, to='a!')", {"grams": 0}, '"grams"'),
        (Parcel | None, None, "None", {"grams": 1, "too": "a"}, '"grams"'),
        (Cat | Dog, {"kind": "dog"}, "Dog(kind='dog')", {"kind": "eel"}, '"const":"dog"'),
        (Box, {"side": 9}, "Box(side=9)", {"side": 10}, '"maximum":9'),
        (Crate, {"side": 9}, "Crate(side=9)", {"side": 10}, '"maximum":9'),
        (
            Annotated[list[Slot], Field(min_length=1)],
            [{"side": 9}],
            "[{'side': 9}]",
            [],
            "minItems",
        ),
        (Annotated[Any, AfterValidator(even)], 2, "2", 3, '"anyOf"'),
        (Slot, {"side": 9}, "{'side': 9}", {"side": 10}, '"maximum":9'),
        (Annotated[list[Note], Field(max_length=1)], [{}], "[Note(text='')]", [{}, {}], "maxItems"),
        (Annotated[int, Field(le=5), msgspec.Meta(ge=2)], 3, "3", 6, '"minimum":2,"maximum":5'),
        (Annotated[int, Field(le=5), msgspec.Meta(ge=2)], 3, "3", 1, '"maximum":5'),
    ],
)
async def test_a_constraint_is_in_the_schema_and_is_enforced(hint, good, arrives, bad, in_schema):
    function = taking(hint)
    accepted, refused = await given(function, {"it": good}, {"it": bad})
    assert accepted == arrives
    assert REFUSED in refused
    assert in_schema in msgspec.json.encode(tool(function).schema).decode()


async def test_a_refusal_says_what_is_wrong_and_where_without_quoting_the_input():
    [refused] = await given(taking(list[Parcel]), {"it": [{"grams": 1}, {"grams": -4711}]})
    assert "`grams`: Input should be greater than 0 - at `$.it[1]`" in refused
    assert "4711" not in refused


@pytest.mark.parametrize(
    ("function", "arrives", "shown"),
    [
        (taking(int, Field(3, le=7)), "3", 3),
        (taking(Annotated[int, Field(default=3)]), "3", 3),
        (taking(Annotated[int, Field(le=7)], 3), "3", 3),
        (taking(list[int], Field(default_factory=lambda: [1])), "[1]", None),
        (taking(Path, Field("a", validate_default=True)), repr(Path("a")), None),
        (tool(lambda it=3: repr(it), name="use"), "3", 3),
        (taking(list[str], ["a"]), "['a']", ["a"]),
        (taking(dict[str, int], {"a": 1}), "{'a': 1}", {"a": 1}),
        (taking(Path, Path("a")), repr(Path("a")), "a"),
        (taking(Cat, Cat(kind="cat")), "Cat(kind='cat')", {"kind": "cat"}),
        (taking(list[Secret], ["hunter2!"]), "['<secret:value>']", None),
    ],
)
async def test_a_default_arrives_and_is_shown(function, arrives, shown):
    assert await given(function, {}) == [arrives]
    schema = tool(function).schema
    assert schema["required"] == []
    assert schema["properties"]["it"].get("default") == shown


async def test_a_field_as_the_default_can_be_required_limited_and_renamed():
    function = taking(int, Field(le=7, alias="from"))
    missing, over, good = await given(function, {}, {"from": 8}, {"from": 7})
    assert "missing required field `from`" in missing
    assert "less than or equal to 7" in over
    assert good == "7"


async def test_a_tool_cannot_change_its_default_for_the_next_call():
    def add(tags: list[str] = ["a"]) -> list[str]:  # noqa: B006
        tags.append("b")
        return tags

    assert await given(add, {}, {}) == ['["a","b"]'] * 2


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city (str): Where\n        it rains.\n    ctx: The run.",
        "Parameters\n----------\ncity : str\n    Where it rains.\nctx\n    Ours.\n\nNotes\n-----",
        ":param city: Where\n    it rains.\n:type city: str\n:param ctx: The run.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_a_docstring_describes_each_parameter_once(section):
    def weather(city: str, ctx: Context) -> str: ...

    weather.__doc__ = f"The weather.\n\n{section}\n\nIt can be wrong."
    made = tool(weather)
    assert made.schema["properties"]["city"]["description"] == "Where it rains."
    assert made.description.startswith("The weather.\n")
    assert made.description.endswith("It can be wrong.")
    assert "rains" not in made.description


def test_a_section_that_describes_more_than_the_parameters_is_kept():
    def weather(city: str) -> str:
        """The weather.

        Args:
            city: Where.
            note: Capitals only.
        """

    assert "Capitals only." in tool(weather).description


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[int, "How many."],
        Annotated[int, Doc("How many.")],
        Annotated[int, Field(description="How many.")],
        Annotated[int, msgspec.Meta(description="How many.")],
    ],
)
def test_an_annotation_describes_a_parameter_ahead_of_the_docstring(hint):
    function = taking(hint)
    function.__doc__ = "Count.\n\nArgs:\n    it: A number."
    assert tool(function).schema["properties"]["it"] == {
        "type": "integer",
        "description": "How many.",
    }


@pytest.mark.parametrize(("hint", "value"), [(bytes, "aGk="), (Slot, {"side": 1}), (Any, [1])])
async def test_a_description_does_not_change_how_a_parameter_is_read(hint, value):
    described = taking(Annotated[hint, Field(description="It.")])
    assert await given(described, {"it": value}) == await given(taking(hint), {"it": value})
    assert tool(described).schema["properties"]["it"]["description"] == "It."


def test_no_description_is_lost():
    def pay(to: str, note: Annotated[str, "A note."] | None, sum: int = Field(description="Sum.")):
        """Pay.

        Args:
            sum: In cents.

        :param to: The payee.
        """

    made = tool(pay)
    assert made.description == "Pay.\n\nArgs:\n    sum: In cents."
    described = [each["description"] for each in made.schema["properties"].values()]
    assert described == ["The payee.", "A note.", "Sum."]


async def test_a_context_that_is_optional_is_supplied():
    def where(ctx: Context | None = None):
        return type(ctx).__name__

    assert await given(where, {}) == ["Context"]


async def test_a_secret_is_still_hidden_once_a_validator_has_changed_it():
    def pay(card: Annotated[Secret, AfterValidator(lambda card: card.replace("-", ""))]):
        return f"Charged {card}"

    [result] = await given(pay, {"card": "4111-1111-2222-3333"})
    assert result.startswith("Charged <secret:card")


async def test_constraints_hold_beside_pins_and_secrets():
    def pay(
        limit: Annotated[Pinned[int], Field(le=100)],
        parcel: Pinned[Parcel],
        key: Annotated[Secret, Field(min_length=8)],
    ) -> str:
        return f"{limit} {parcel.grams} {key}"

    calls = [Call("pay", {"limit": 7, "key": key}) for key in ("tiny", "long enough")]
    model = ScriptedModel(calls, "done")
    agent = llm("a", TEXTS, "", tools=[pay], model=model)
    async with (
        Bus(agent) as bus,
        bus.session(pins={"limit": 50, "parcel": {"grams": 3}}) as session,
    ):
        await session.ask(agent, Text("go"))
    short, good = model.prompts[1].results
    assert "`key`: String should have at least 8 characters" in short
    assert good == "50 3 <secret:key#2>"
    assert list(tool(pay).schema["properties"]) == ["key"]


class Shop:
    def __init__(self, name):
        self.name = name

    def key(self, arguments):
        return self.name, arguments["item"]

    @tool(once=key, max_bytes=200)
    def order(self, item: str) -> str:
        """Order it."""
        return f"{item} from {self.name}"

    @tool
    @classmethod
    async def kind(cls) -> str:
        return cls.__name__

    @tool
    @staticmethod
    def hours(day: str) -> str:
        return f"closed on {day}"


class LookUp:
    """Look a word up."""

    async def __call__(self, word: str) -> str:
        return word.upper()


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


async def search(index: str, query: str, /, *, key: str, limit: int = 5) -> str:
    """Search an index."""
    return f"{index} {query} {key} {limit}"


@pytest.mark.parametrize(
    ("function", "name", "description", "arguments", "result"),
    [
        (Shop("Ada's").order, "order", "Order it.", {"item": "tea"}, "tea from Ada's"),
        (Shop.kind, "kind", "kind", {}, "Shop"),
        (Shop("").hours, "hours", "hours", {"day": "Monday"}, "closed on Monday"),
        (LookUp(), "look_up", "Look a word up.", {"word": "a"}, "A"),
        (
            functools.partial(search, "wiki", key="k"),
            *("search", "Search an index.", {"query": "q", "limit": 1}, "wiki q k 1"),
        ),
        (
            logged(functools.partial(logged(search), "wiki", "q", key="k", limit=2)),
            *("search", "Search an index.", {}, "wiki q k 2"),
        ),
        (functools.cache(taking(int)), "use", "use", {"it": 1}, "1"),
    ],
)
async def test_any_ordinary_callable_is_a_tool(function, name, description, arguments, result):
    made = tool(function)
    assert (made.name, made.description) == (name, description)
    assert list(made.schema["properties"]) == list(arguments)
    assert await given(made, arguments) == [result]


async def test_a_decorated_method_keeps_its_options_and_can_be_called():
    first, second = await given(Shop("Ada's").order, {"item": "tea"}, {"item": "tea"})
    assert second.startswith("Not run")
    assert first == Shop("Ada's").order("tea") == Shop.order(Shop("Ada's"), "tea")


async def test_a_model_cannot_replace_what_a_partial_has_set():
    [refused] = await given(functools.partial(search, "wiki", key="k"), {"query": "", "key": "x"})
    assert "unknown field `key`" in refused


async def test_postponed_annotations_find_local_types_and_those_for_type_checkers():
    assert await given(postponed.local(), {"size": {"grams": 2}}) == ["2 at a"]
    assert await given(postponed.Scale().weigh, {"unit": "g"}) == ["g"]
    with pytest.raises(ConfigError, match="type of 'frame' at module level"):
        tool(postponed.unknowable)


async def test_a_person_is_shown_all_of_a_model_and_its_rule_gets_the_object():
    class Payment(BaseModel):
        to: str = Field(repr=False)
        tags: set[str]

    @tool(approval=Approval(lambda arguments, ctx: arguments["payment"].to), once="payment")
    def pay(payment: Payment) -> str:
        return "paid"

    tags = list("hgfedcba")
    calls = [Call("pay", {"payment": {"to": to, "tags": tags}}) for to in ("ada", "eve")]
    agent = llm("a", TEXTS, "", tools=[pay])
    async with Bus(agent).provide(Models(ScriptedModel(calls, "ok"))) as bus, bus.session() as s:
        with pytest.raises(Waiting):
            await s.ask(agent, Text("go"))
        [question] = s.questions
        assert question.input == {"payment": {"to": "ada", "tags": sorted(tags)}}
        with pytest.raises(Waiting):  # the second is no repeat, though its text is the same
            await (await s.approve(question.id)).result()
        assert s.questions[0].details == "eve"


class Login(BaseModel):
    password: pydantic.SecretStr


class Limited(BaseModel):
    count: Annotated[int, msgspec.Meta(le=5)]


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (taking(Login), "Use weir.bus.Secret"),
        (taking(pydantic.SecretStr), "Use weir.bus.Secret"),
        (taking(pydantic.RootModel[Secret]), "Move the field to a Message"),
        (taking(Limited), "Use pydantic's Field there"),
        (taking(Iterable[int]), "Use a list"),
        (taking(Dep[list] | None, None), "Dep marks a whole parameter"),
        (taking(Annotated[datetime, at.Timezone(...)]), "AwareDatetime"),
        (taking(Annotated[str, Field(pattern="(")]), "pydantic cannot use"),
        (taking(int, Field(default_factory=lambda data: 1)), "Default to None"),
        (taking(Annotated[str, InjectedToolArg]), r"Pinned\[ItsType\]"),
        (taking(Annotated[str, InjectedState("user")]), r"Pinned\[ItsType\]"),
        (taking(RunnableConfig | None, None), "another framework"),
        (taking(pydantic_ai.RunContext[int]), r"Dep\[ItsClass\]"),
        (langchain_tool(description="Use.")(taking(int)), r"Pass its function, `\.func`"),
        (pydantic_ai.Tool(taking(int)), r"Pass its function, `\.function`"),
        (Shop.order, r"tools=\[Shop\(\).search\]"),
        (functools.partial(Shop("").order, item="tea"), r"Apply tool\(...\) last"),
        (logged(Shop("").order), r"Apply tool\(...\) last"),
        (Parcel, "is not a tool"),
    ],
)
def test_what_would_be_ignored_is_refused_when_the_app_is_built(function, remedy):
    with pytest.raises(ConfigError, match=remedy):
        llm("a", TEXTS, "", tools=[function])
