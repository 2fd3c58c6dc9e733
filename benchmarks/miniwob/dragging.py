"""Tasks that are done by dragging, hovering and scrolling."""

import math
import re
from collections import Counter
from itertools import product

from .page import solves

_DIRECTIONS = {"left": -1, "right": 1, "up": -1j, "down": 1j}


@solves("drag-circle", "drag-single-shape")
async def drag_one_way(page):
    way = 20 * _DIRECTIONS[page.asks(r"(\w+) then")]
    await page.mouse("drag", page.one("clickable"), dx=way.real, dy=way.imag)
    await page.submit()


@solves("drag-box")
async def drag_into_a_box(page):
    await page.mouse("drag", "s", to="L")
    await page.submit()


@solves("drag-items")
async def move_in_a_list(page):
    items = page.all("clickable")
    start = items.index(page.one(name=page.asks("Drag (.*?) (?:to|up|down) ")))
    places = {"top": 0, "bottom": -1, "up": start - 1, "down": start + 1}
    place = page.asks(r" (top|bottom|up|down|\d)")
    await page.mouse(
        "drag", items[start], items[int(place) - 1 if place.isdigit() else places[place]]
    )


@solves("drag-items-grid")
async def move_in_a_grid(page):
    items = page.all("clickable")
    name, where = page.asks(r"Drag (.*?) ((?:to|up|down|left|right) .*)")
    start = items.index(page.one(name=name))
    if "by one" in where:
        way = _DIRECTIONS[where.split()[0]]
        end = start + int(way.real + 3 * way.imag)
    else:
        end = 4 + 3 * (("bottom" in where) - ("top" in where))
        end += ("right" in where) - ("left" in where)
    await page.mouse("drag", items[start], to=items[end])


@solves("drag-sort-numbers")
async def sort_by_dragging(page):
    for place, item in enumerate(sorted(page.all("clickable"), key=lambda each: int(each.name))):
        if (there := page.all("clickable")[place]).name != item.name:
            await page.mouse("drag", item, to=there)
    await page.submit()


@solves("resize-textarea")
async def resize(page):
    change = 15 if "larger" in page.task else -15
    way = {"dy" if "height" in page.task else "dx": change}
    await page.mouse("drag", page.one(clue="resizable-se"), **way)
    await page.submit()


@solves("highlight-text", "highlight-text-2")
async def highlight(page):
    """Text has no ref until `find` gives it one. The drag ends to the right of its last line."""
    paragraphs = [line for line in page.body if "[ref=" not in line]
    ref = await page.ref_of(paragraphs[page.place])
    await page.mouse("drag", ref, x=0, y=3, to=ref, dx=75, dy=3)
    await page.submit()


@solves("scroll-text-2")
async def scroll_to_an_end(page):
    await page.mouse("scroll", page.one("textbox"), dy=-5_000 if "top" in page.task else 5_000)
    await page.submit()


@solves("hot-cold")
async def home_in(page):
    """Each probe is the one that best divides the places where the spot could still be."""
    bands = {"HOT": 5, "WARM": 10, "COLD": 40, "ICE COLD": math.inf}

    def band(probe, spot):
        return next(name for name, reach in bands.items() if math.dist(probe, spot) < reach)

    area, places = page.one(clue="touch-area"), list(product(range(2, 158), range(2, 123)))
    while True:
        sample = places[:: len(places) // 60 + 1]
        x, y = min(sample, key=lambda p: max(Counter(band(p, s) for s in sample).values()))
        await page.mouse("hover", area, x=x, y=y)
        if (felt := re.search("|".join(bands), "\n".join(page.body))[0]) == "HOT":
            return await page.mouse("click", area, x=x, y=y)
        places = [spot for spot in places if band((x, y), spot) == felt]


@solves("chase-circle")
async def chase(page):
    circle = page.one("clickable")
    while True:
        await page.mouse("hover", circle)
