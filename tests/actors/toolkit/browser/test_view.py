"""Folding, for pages of any shape: the view stays small, and nothing is out of reach."""

import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weir.actors.toolkit._browser.reading import Line, Reading, Region
from weir.actors.toolkit._browser.view import View

KINDS = ["dialog", "message", "main", "other", "navigation", "footer", "options"]
FOLD = re.compile(r"^\[folded to line (\d+): expand (\d+)", re.M)


@st.composite
def readings(draw):
    """Each line has a word of its own."""
    lines, filler = [], draw(st.sampled_from(["a", "語", '"']))
    for kind in sorted(draw(st.lists(st.sampled_from(KINDS), max_size=12)), key=KINDS.index):
        region, width = Region(kind, "A name"), draw(st.integers(0, 390))
        for _ in range(draw(st.integers(1, 60))):
            number = len(lines)
            text = f"w{number}w {filler * (width * (number % 5) // 4)}"
            lines.append(Line(text, region, level=number % 7 * (number % 3 == 0)))
    if lines and draw(st.booleans()):
        target = draw(st.integers(0, len(lines) - 1))
        lines[target] = lines[target]._replace(target=True)
    return Reading(lines=lines)


def words_in(text):
    shown = (line for line in text.splitlines() if not line.startswith("["))
    return {int(word) for line in shown for word in re.findall(r"w(\d+)w", line)}


@settings(max_examples=150)
@given(readings(), st.booleans())
@pytest.mark.slow
def test_following_the_folds_shows_every_line_and_no_result_is_large(reading, seen_before):
    view = View(4_000)
    if seen_before:
        view.page(reading)
    results, seen = [view.page(reading)], set()
    while results:
        seen |= words_in(result := results.pop())
        assert len(msgspec.json.encode(str(result))) < 4_400
        for last, first in FOLD.findall(result):
            results.append(view.expand(reading, int(first), int(last)))
    assert seen == set(range(len(reading.lines)))


@settings(max_examples=100)
@given(readings(), st.data())
def test_find_gives_the_number_that_expand_takes(reading, data):
    if reading.lines:
        wanted, view = data.draw(st.integers(0, len(reading.lines) - 1)), View(4_000)
        number = int(view.find(reading, f"W{wanted}W").partition(":")[0])
        assert words_in(view.expand(reading, number, number)) == {wanted}


@settings(max_examples=100)
@given(readings(), st.sets(st.integers(0, 200), max_size=4))
def test_a_line_that_has_appeared_is_shown_or_can_be_opened(reading, new):
    view = View(4_000)
    view.page(Reading(lines=[line for n, line in enumerate(reading.lines) if n not in new]))
    told, appeared = view.changes(reading), {n for n in new if n < len(reading.lines)}
    assert ("Nothing has changed" in told) == (not appeared)
    assert appeared <= words_in(told) or "expand" in told
    assert len(msgspec.json.encode(str(told))) < 4_400


def test_many_matches_are_counted_and_not_all_shown():
    main = Region("main", "")
    found = View(4_000).find(Reading(lines=[Line("the same", main)] * 100_000), "same")
    assert (len(found) < 3_000, re.search(r"\[99\d\d\d more lines match", found) is not None) == (
        True,
        True,
    )
