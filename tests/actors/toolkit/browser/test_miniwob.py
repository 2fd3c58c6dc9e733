"""A spread of MiniWoB's tasks, solved through the tools. `benchmarks.miniwob` runs them all."""

import pytest

from benchmarks.miniwob.harness import play
from benchmarks.miniwob.solvers import SOLVERS, UNSOLVED
from tests.sites import miniwob

pytestmark = [pytest.mark.external, pytest.mark.timeout(180)]

# None of these depends on timing or on luck.
SPREAD = {
    "click-link": "clicking what has no role",
    "click-dialog-2": "a dialog",
    "click-menu": "hovering to open a menu",
    "click-color": "a swatch's colour",
    "count-shape": "shapes that have only a cursor",
    "click-checkboxes-large": "filling a form in one call",
    "click-scroll-list": "choosing several options",
    "enter-date": "typing in a format",
    "use-autocomplete": "waiting for suggestions",
    "copy-paste": "pressing keys",
    "email-inbox-forward": "icons with no names",
    "drag-items-grid": "dragging in a list that has one handler",
    "drag-shapes": "dropping on a shape",
    "resize-textarea": "dragging by a distance",
    "highlight-text": "a ref for text, from find",
    "find-midpoint": "clicking at a point",
    "sign-agreement": "scrolling what is disabled",
}


@pytest.fixture(scope="module")
def root():
    with miniwob() as site:
        return site.root


async def test_each_kind_of_gesture_solves_its_task(root):
    episodes = await play(root, {task: SOLVERS[task] for task in SPREAD}, ["2"])

    assert not "\n\n".join(episode.trace for episode in episodes if not episode.solved)


async def test_a_wrong_answer_and_no_answer_are_not_counted(root):
    async def click_the_wrong_one(page):
        await page.click("TWO")

    async def do_nothing(page):
        pass

    solvers = {"click-test-2": click_the_wrong_one, "click-test": do_nothing}
    episodes = await play(root, solvers, ["1"])

    assert [(each.reward, each.solved) for each in episodes] == [(-1, False), (None, False)]


def test_every_task_has_a_solver_or_a_reason(root):
    tasks = sorted(path.stem for path in root.glob("miniwob/*.html"))

    assert sorted([*SOLVERS, *UNSOLVED]) == tasks
