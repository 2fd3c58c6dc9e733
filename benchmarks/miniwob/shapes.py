"""Tasks about colours and shapes, as the tools describe them in words. None reads a picture."""

import colorsys
import math

from .page import solves

# These are the values that CSS gives the names.
_COLOURS = {
    name: tuple(bytes.fromhex(value))
    for names, value in {
        "aqua cyan": "00ffff",
        "black": "000000",
        "blue": "0000ff",
        "fuchsia magenta": "ff00ff",
        "gold": "ffd700",
        "gray grey": "808080",
        "green": "008000",
        "lime": "00ff00",
        "maroon": "800000",
        "navy": "000080",
        "olive": "808000",
        "orange": "ffa500",
        "pink": "ffc0cb",
        "purple": "800080",
        "red": "ff0000",
        "silver": "c0c0c0",
        "teal": "008080",
        "white": "ffffff",
        "yellow": "ffff00",
    }.items()
    for name in names.split()
}
_KINDS = {"rect": "rectangle", "circle": "circle", "polygon": "triangle"}


def nearest(controls, colour):
    return min(controls, key=lambda each: math.dist(each.colour, colour))


def words_for(shape):
    """All that it can be called."""
    words = {"item", *(name for name, value in _COLOURS.items() if value == shape.colour)}
    if shape.name:
        words |= {shape.name, "digit" if shape.name.isdigit() else "letter"}
    else:
        words |= {"shape", _KINDS[shape.clue.split()[0]]}
    return words | {"large" if shape.size[1] > 15 else "small"}


def described(shapes, description):
    return [shape for shape in shapes if words_for(shape) >= set(description.split())]


@solves("click-color")
async def click_a_colour(page):
    sample = [each for each in page.all() if page.lines[each.line] == page.task]
    colour = sample[0].colour if sample else _COLOURS[page.asks(r"the (\w+) colored")]
    await page.click(nearest(page.all()[len(sample) :], colour))


@solves("click-shades")
async def click_shades(page):
    channel = ["red", "green", "blue"].index(page.asks(r"of (\w+)"))
    for swatch in page.all("clickable"):
        if swatch.colour[channel] == max(swatch.colour):
            await page.click(swatch)
    await page.submit()


@solves("use-colorwheel")
async def type_a_colour(page):
    await page.answer(bytes(_COLOURS[page.asks(r"Select (\w+)")]).hex())


@solves("text-editor")
async def style_text(page):
    editor = page.one("textbox")
    if "everything" in page.task:
        keys = ["Control+a"]
    else:
        word = page.asks(r"give the text (\S+)")
        before = f" {editor.value} ".index(f" {word} ")
        keys = ["Control+Home", *["ArrowRight"] * before, *["Shift+ArrowRight"] * len(word)]
    for key in keys:
        await page.press(editor, key)
    kind, style = page.asks(r"the (style|color) (\w+)")
    if kind == "style":
        await page.click(page.one("button", clue=style[:4]))
    else:
        await page.click(page.one(clue="picker"))
        swatches = [each for each in page.all(clue="picker-item") if "#" in each.states]
        await page.click(min(swatches, key=lambda each: _hue_gap(each.colour, _COLOURS[style])))
    await page.submit()


def _hue_gap(colour, wanted):
    (hue, saturation, _), (wanted_hue, _, _) = (colorsys.rgb_to_hsv(*c) for c in (colour, wanted))
    return abs(hue - wanted_hue) if saturation else math.inf


@solves("click-shape")
async def click_a_shape(page):
    await page.click(described(page.all("clickable"), page.asks("Click on an? (.*)"))[0])


@solves("count-shape")
async def count_shapes(page):
    found = described(page.all("clickable"), page.asks("How many (.*)s are"))
    await page.click(page.one("button", str(len(found))))


@solves("grid-coordinate")
async def click_a_coordinate(page):
    x, y = map(int, page.asks(r"\((-?\d),(-?\d)\)"))
    dots = page.all("clickable")
    columns = sorted({dot.centre.real for dot in dots})
    rows = sorted({dot.centre.imag for dot in dots})
    wanted = complex(columns[len(columns) // 2 + x], rows[len(rows) // 2 - y])
    await page.click(next(dot for dot in dots if dot.centre == wanted))


@solves("drag-shapes", "drag-shapes-2")
async def sort_into_boxes(page):
    boxes = sorted(page.all("shape"), key=lambda box: box.centre.real)
    wanted = described(page.all("clickable"), page.asks("Drag all (.*)s into"))
    for shape in page.all("clickable"):
        if shape in wanted or len(boxes) > 1:
            await page.mouse("drag", shape, to=boxes[shape not in wanted])
    await page.submit()


def dots(page):
    return [dot.centre for dot in page.all("shape", clue="^circle")]


async def mark(page, point):
    await page.mouse("click", page.one("drawing"), x=point.real, y=point.imag)
    await page.submit()


@solves("circle-center", "find-midpoint")
async def mark_the_middle(page):
    await mark(page, sum(dots(page)) / len(dots(page)))


@solves("bisect-angle")
async def bisect(page):
    """The bisector divides the far side in the ratio of the two near ones."""
    vertex, one, other = dots(page)
    share = abs(one - vertex) / (abs(one - vertex) + abs(other - vertex))
    await mark(page, one + (other - one) * share)


@solves("right-angle")
async def make_a_right_angle(page):
    """As far from the vertex as the drawing allows, since that makes the angle most exact."""
    (end, vertex), (width, height) = dots(page), page.one("drawing").size
    way = (end - vertex) / abs(end - vertex) * 1j
    points = [vertex + way * reach for reach in range(-100, 100)]
    inside = [p for p in points if 2 < p.real < width - 2 and 2 < p.imag < height - 10]
    await mark(page, max(inside, key=lambda point: abs(point - vertex)))


@solves("draw-line")
async def draw_a_line(page):
    way = 25j if "vertical" in page.task else 25 + 0j
    start = dots(page)[0] - way
    ends = {"x": start.real, "y": start.imag, "dx": 2 * way.real, "dy": 2 * way.imag}
    await page.mouse("drag", page.one("drawing"), **ends)
    await page.submit()
