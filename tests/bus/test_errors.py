import asyncio

import anyio
import pytest

from tests.support import NOTES, Note, ask, echo, relay
from weir.bus import Actor, Boundary, Bus, CapExceeded, WeirError
from weir.bus.errors import ActorFailed, ConfigError

PAGE = "secret page " * 1000


def raising(error, cap=100):
    async def handler(note, ctx):
        raise error

    return Actor("worker", Boundary(Note, Note, max_reply_bytes=cap), handler)


async def test_an_exception_arrives_typed_capped_and_unchained(caplog):
    with pytest.raises(ActorFailed, match=r"^worker raised KeyError: 'secret page") as caught:
        await ask(raising(KeyError(PAGE)), Note())
    assert len(str(caught.value).encode()) <= 100
    assert str(caught.value).endswith("…[cut]")
    assert caught.value.__cause__ is caught.value.__context__ is None
    assert caplog.records[0].exc_info[1].args == (PAGE,)


async def test_a_weir_error_keeps_its_class_but_is_no_way_round_the_cap():
    class OutOfStock(WeirError):
        def __init__(self, sku, page):
            super().__init__(page)
            self.sku, self.page = sku, page

    error = OutOfStock("hp-100", PAGE)
    error.add_note(PAGE)
    with pytest.raises(OutOfStock) as caught:
        await ask(relay("boss", raising(error)), Note())
    assert len(str(caught.value).encode()) <= 100
    assert vars(caught.value) == {"sku": "hp-100", "page": None}


async def test_a_refusal_inside_a_task_group_is_not_an_exception_group():
    small = Actor("small", Boundary(Note, Note, max_request_bytes=15), echo)

    async def fan_out(note, ctx):
        async with anyio.create_task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(ctx.ask, small, note)

    with pytest.raises(CapExceeded, match="boss → small"):
        await ask(Actor("boss", NOTES, fan_out, calls=[small]), Note("too long"))


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("error", [Unprintable(), ValueError("\ud800"), asyncio.CancelledError()])
async def test_odd_exceptions_are_contained_too(error, caplog):
    caplog.set_level("CRITICAL", "weir.bus")  # a parallel run cannot pass a lone surrogate on
    with pytest.raises(ActorFailed, match=type(error).__name__):
        await ask(raising(error), Note())


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: Actor("two words", NOTES, echo), "cannot be a name"),
        (lambda: Actor("user", NOTES, echo), "stands for the code that holds the bus"),
        (lambda: Actor("a", echo, NOTES), "must be a Boundary"),
        (lambda: Actor("a", NOTES, Note), r"Pass Stateful\(Note\)"),
        (lambda: Actor("a", NOTES, echo, shared=True), "nothing to share"),
        (lambda: Actor("a", NOTES, echo, when_full="drop"), "Use 'wait' or 'fail'"),
        (lambda: Boundary(Note, Note, max_reply_bytes=0), "max_reply_bytes is 0"),
        (lambda: Bus(Actor("a", NOTES, echo), Actor("a", NOTES, echo)), "named 'a'"),
        (lambda: Bus(Actor("a", NOTES, echo, calls=["b"])), "not 'b'"),
        (lambda: Bus(Actor("a", NOTES, echo, calls=Actor("b", NOTES, echo))), "must be a list"),
    ],
)
def test_a_slip_in_a_declaration_says_how_to_mend_it(build, problem):
    with pytest.raises(ConfigError, match=problem):
        build()


class Late(WeirError, TimeoutError):
    pass


class BadPage(CapExceeded):
    def __init__(self, page):
        self.page = page

    def __str__(self):
        return "bad page: " + self.page


@pytest.mark.parametrize(
    ("error", "arrives_as"),
    [(Late(PAGE), Late), (BadPage("short"), BadPage), (BadPage("🙂" * 80), CapExceeded)],
)
async def test_an_unusual_error_class_stays_typed_and_capped(error, arrives_as):
    with pytest.raises(WeirError) as caught:
        await ask(raising(error, cap=50), Note())
    assert type(caught.value) is arrives_as
    assert 0 < len(str(caught.value).encode()) <= 50
    assert len(repr(vars(caught.value))) < 30
