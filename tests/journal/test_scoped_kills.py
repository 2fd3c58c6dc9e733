"""Real processes that share a tenant, really killed. Run with -s to see the counts."""

import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.journal import claimant
from tests.journal.claimant import MODEL_CALLS, lines
from tests.journal.test_kill import processes

pytestmark = pytest.mark.external


def start(target, *arguments):
    process = processes.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def was_killed(process):
    process.join(60)
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def test_a_kill_at_any_point_and_a_rival_after_it_leave_one_payment(where, tmp_path):
    bank, paid_by = tmp_path / "bank", Counter()

    def killed(name, claim, fatal=None):
        before = len(lines(bank))
        died = was_killed(start(claimant.pay_claims, where, bank, name, [claim], fatal))
        paid_by["killed" if died else name if name == "rival" else "resumed"] += (
            len(lines(bank)) - before
        )
        return died

    for point in count(1):
        if not killed("first", claim := f"C-{point}", point):
            break
        assert not killed("rival", claim)
        assert not killed("first", claim)
        assert lines(bank).count(claim) == 1, point
    print(f"{point - 1} kill points, {len(lines(bank))} claims, paid by {dict(paid_by)}")
    assert min(paid_by["killed"], paid_by["rival"], paid_by["resumed"] - 1) > 0


def test_two_processes_that_race_on_each_key_through_kills_pay_it_once(where, tmp_path):
    bank, claims = tmp_path / "bank", [f"C-{number}" for number in range(30)]

    def until_done(name):
        fatal = random.Random(name)
        for kills in range(len(claims) * 5):
            arguments = (where, bank, name, claims, fatal.randint(10, 60))
            if not was_killed(start(claimant.pay_claims, *arguments)):
                return kills
        raise AssertionError("it never finished")

    with ThreadPoolExecutor() as threads:
        kills = list(threads.map(until_done, ["ada", "bob"]))
    print(f"{len(claims)} claims, {len(lines(bank))} payments, {sum(kills)} kills")
    assert sorted(lines(bank)) == sorted(claims)
    assert all(kills)


@pytest.mark.parametrize("fatal", [None, 1], ids=["none killed", "one killed"])
async def test_a_tenants_budget_holds_across_processes(where, tmp_path, fatal):
    provider, ready = tmp_path / "provider", processes.Barrier(4)
    if fatal:  # alone, so that it is sure to die with reservations in hand
        assert was_killed(start(claimant.spend, where, provider, processes.Barrier(1), fatal))
    async with claimant.budgeted(where) as bus:
        acme = bus.scope("tenant", "acme")
        lost = (await acme.spent())["model_calls"] - len(lines(provider))
        spenders = [start(claimant.spend, where, provider, ready, None) for _ in range(4)]
        assert not any(map(was_killed, spenders))
        assert await acme.spent() == {"model_calls": MODEL_CALLS}
    print(f"120 asks: calls by process {list(Counter(lines(provider)).values())}, {lost:g} lost")
    assert len(lines(provider)) + lost == MODEL_CALLS
    assert 0 <= lost <= (2 if fatal else 0)  # what its other two sessions had reserved
