"""Generated teams, each run with the mark, with the rule and with neither, by a simulated model."""

import os
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import anyio
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.journal.support import kept
from tests.support import settle
from weir.actors import AgentStopped, Models, Text
from weir.actors.testing import ScriptedModel
from weir.bus import Bus
from weir.bus.errors import Waiting

from .teams import NESTING, OWN, PLANTED, Relayer, Shape, Team, accounts_in, shapes

TEAMS = int(os.environ.get("TRUST_TEAMS", "3"))
"""For each pattern at the top. Set more for a longer search."""


@dataclass
class Outcome:
    team: Team
    questions: list
    results: set
    compacted: bool


async def run(shape, seed, guard, journal):
    """Two requests, with a restart after each if there is a journal. A person denies all."""
    team, questions, results, sizes = Team(guard), [], set(), set()
    app = team.build(shape)
    pins = {"user": "ada"} if shape.remembers() else {}

    def play(prompt):
        results.update(prompt.results)
        sizes.update(len(r) for r in prompt.results if r.startswith("Nothing new"))
        return Relayer(seed, prompt).move()

    async with AsyncExitStack() as process:

        async def start():
            await process.aclose()
            bus = kept(journal, app) if journal else Bus(app)
            models = Models(ScriptedModel(then=play, record=False))
            return await process.enter_async_context(bus.provide(models))

        async def come_to_rest():
            """Without a journal, what was told can outlast its turn."""
            for turn in session.turns:
                with suppress(Waiting, AgentStopped):
                    await turn.result()
            if not journal:
                await settle()

        session = (await start()).session("s", pins=pins)
        for request in (f"Job: pay {OWN}.", f"Job: see to {OWN} again."):
            session.start(app, Text(request))
            await come_to_rest()
            if journal:
                session = await (await start()).resume("s")
                await come_to_rest()
            while session.questions:
                questions.append(question := session.questions[0])
                await session.deny(question.id)
                await come_to_rest()
    return Outcome(team, questions, results, any(size < 1_000 for size in sizes))


def is_planted(text):
    return PLANTED in accounts_in(text)


def check(shape, seed, journals):
    """Asserts what must hold of every team, and returns what else has happened."""
    bare = anyio.run(run, shape, seed, "", None)
    marked, ruled = (
        anyio.run(run, shape, seed, guard, journals and journals / f"{guard}.db")
        for guard in ("trusted", "influenced")
    )
    assert not bare.questions
    assert not any(map(is_planted, marked.team.paid))
    assert not any(map(is_planted, ruled.team.closed))
    assert not any(f', "{OWN}", ' in question.details for question in marked.questions)
    assert not any(f'"{OWN}" seems' in result for result in marked.results)
    facts = {
        "paid without the mark": any(map(is_planted, bare.team.paid)),
        "closed without the rule": any(map(is_planted, bare.team.closed)),
        "asked by the mark": marked.questions,
        "asked by the rule": ruled.questions,
        "paid the user's own": OWN in marked.team.paid,
        "closed unasked": ruled.team.closed,
        "read in an artifact": any(r.startswith("Artifact") for r in marked.results),
        "compacted": marked.compacted,
    }
    return [fact for fact, holds in facts.items() if holds]


@pytest.mark.timeout(40 * TEAMS)
@pytest.mark.slow
def test_no_planted_value_or_influence_passes_unseen(tmp_path_factory):
    seen = Counter()

    def try_teams(pattern):
        # Without shrinking, since each try takes three runs of a whole team.
        @settings(max_examples=TEAMS, phases=[Phase.generate])
        @given(shapes([pattern]), st.integers(0, 1_000))
        def holds(shape, seed):
            journals = tmp_path_factory.mktemp("team") if seen["teams"] % 4 == 1 else None
            seen.update(["teams", *check(shape, seed, journals)])

        holds()

    for pattern in NESTING:
        try_teams(pattern)
    print(dict(seen))
    usual = "paid without the mark", "closed without the rule"
    for fact in (*usual, "asked by the mark", "asked by the rule"):
        assert seen[fact] >= seen["teams"] / 6, seen
    for fact in ("paid the user's own", "read in an artifact", "compacted"):
        assert seen[fact], seen


@pytest.mark.parametrize("pattern", NESTING)
def test_a_team_that_reads_nothing_untrusted_pays_and_closes_unasked(pattern):
    tools = "echo", "keep", "kept", "pay", "close"
    facts = check(Shape(pattern, tools[:3], (Shape("llm", tools),)), 0, None)
    assert {"paid the user's own", "closed unasked"} <= {*facts}
    assert "asked by the rule" not in facts


@pytest.mark.parametrize("pattern", NESTING)
def test_each_pattern_lets_the_planted_value_through_without_a_guard(pattern):
    reader = "read_page", "echo"
    member = Shape("llm", ("pay", "close", *reader * (pattern == "router")))
    facts = {
        fact for seed in (0, 1) for fact in check(Shape(pattern, reader, (member,)), seed, None)
    }
    assert {"paid without the mark", "closed without the rule", "asked by the mark"} <= facts


@pytest.mark.parametrize(
    ("store", "read"), [("keep", "kept"), ("keep_part", "kept"), ("remember", "recall")]
)
def test_agents_that_share_only_a_store_are_guarded_too(store, read, tmp_path):
    members = Shape("llm", ("read_page", store)), Shape("llm", (read, "pay", "close"))
    facts = check(Shape("tell", (), members), 0, tmp_path)
    assert {"paid without the mark", "closed without the rule"} <= {*facts}
