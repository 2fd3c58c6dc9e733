"""Real processes, really killed. The shop is in a file, and takes an order twice if asked to."""

import multiprocessing
import os
import signal
import subprocess
import time
from itertools import count

import pytest

from tests.journal import shopper
from weir.shopsite._shop_file import FiledShop

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([shopper.__name__])
MODEL_CALLS = {"planner": 11, "dag": 4, "graph": 4}


class Shopper:
    def __init__(self, pattern, where, file, id, *trouble):
        self._results, theirs = processes.Pipe()
        arguments = (pattern, where, file, id, theirs, *trouble)
        self.process = processes.Process(target=shopper.shop, args=arguments, daemon=True)
        self.process.start()

    def ending(self):
        """`None` if it was killed."""
        self.process.join(30)
        assert self.process.exitcode in (0, -signal.SIGKILL)
        return self._results.recv() if self.process.exitcode == 0 else None


@pytest.fixture
def file(tmp_path):
    return tmp_path / "shop.db"


def orders(file, id):
    return [order.skus for order in FiledShop(file, id).orders]


@pytest.mark.parametrize(
    "pattern", ["dag", *(pytest.param(p, marks=pytest.mark.external) for p in ("planner", "graph"))]
)
@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.slow
def test_a_kill_at_any_write_or_at_the_order_leaves_one_order(where, file, pattern, side):
    def killed(point):
        id = point.replace(" ", "-")
        if Shopper(pattern, where, file, id, point).ending():
            return False
        calls = MODEL_CALLS[pattern]  # those in the journal and those made since: none twice
        assert Shopper(pattern, where, file, id).ending() == ("done", calls, calls), point
        assert orders(file, id) == [["hp-100"]], point
        return True

    assert killed(f"{side} the order")
    writes = next(n for n in count() if not killed(f"{side} write {n + 1}"))
    assert writes > MODEL_CALLS[pattern]


@pytest.mark.slow
def test_two_processes_that_resume_one_session_place_one_order(where, file):
    for write in range(2, 14, 3):
        id = f"s{write}"
        assert not Shopper("planner", where, file, id, f"after write {write}").ending()
        rivals = [Shopper("planner", where, file, id, None, 0, 1.0) for _ in range(2)]
        endings = {rival.ending()[0] for rival in rivals}
        assert endings in ({"done"}, {"done", "Fenced"})
        assert orders(file, id) == [["hp-100"]]


@pytest.mark.parametrize("point", ["before write 5", "after the intent", "after the order"])
def test_an_owner_that_wakes_after_its_successor_is_fenced_off(where, file, point):
    stale = Shopper("planner", where, file, "s", point, signal.SIGSTOP, 0.3)
    try:
        wait_until_stopped(stale.process.pid)
        assert Shopper("planner", where, file, "s", None, 0, 0.3).ending()[0] == "done"
    finally:
        os.kill(stale.process.pid, signal.SIGCONT)
    assert stale.ending()[0] == "Fenced"
    assert orders(file, "s") == [["hp-100"]]


def wait_until_stopped(pid):
    for _ in range(1_000):
        state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True).stdout
        if state.startswith(b"T"):
            return
        time.sleep(0.01)
    raise AssertionError("it never stopped")
