"""Tasks that are done by finding the right thing and clicking it."""

import re
from functools import cache
from itertools import count

from .page import Stuck, solves


@solves("click-button", "click-link", "unicode-test", "click-tab-2-easy")
async def click_what_is_quoted(page):
    await page.click(page.quoted[0])


@solves("click-test")
async def click_the_button(page):
    await page.submit()


async def click_where_it_shows(page, name):
    """One button can lie over most of another, and then the keyboard still reaches it."""
    if "is covered by" in await page.act("click", ref=page.one(name=name).ref):
        await page.press(name, "Enter")


@solves("click-test-2", "click-test-transfer", "click-button-sequence")
async def click_named_buttons(page):
    for name in re.findall(r"button ([A-Z]+)", page.task):
        await click_where_it_shows(page, name)


@solves("button-delay")
async def click_after_a_pause(page):
    """Waiting for words that never come is a pause. The calls themselves take some time too."""
    await page.click("ONE")
    await page.find("no such words", wait=int(page.asks(r"wait (\d)")) - 0.4)
    await page.click("TWO")


@solves("click-dialog", "click-dialog-2")
async def click_in_a_dialog(page):
    await page.click(page.one("button", {"x": "Close"}.get(page.quoted[0], page.quoted[0])))


@solves("click-widget")
async def click_a_widget(page):
    kind = page.quoted[0]
    clue = {"text": "input", "textarea": "textarea"}.get(kind)
    await page.click(page.one("textbox", clue=clue) if clue else page.one(kind))


@solves("focus-text", "focus-text-2")
async def focus_a_field(page):
    await page.click(page.all("textbox")[int(page.asks(r"(\d|$)") or 1) - 1])


@solves("click-tab")
async def click_a_tab(page):
    await page.click(page.one("link", page.asks(r"Tab #\d")))


@solves("click-tab-2", "click-tab-2-medium", "click-tab-2-hard")
@solves("click-collapsible-2", "click-collapsible-2-nodelay")
async def search_the_tabs(page):
    for tab in page.all("tab"):
        if not page.all("clickable", page.quoted[0]) and "collapsed" in tab.states:
            await page.click(tab)
    await page.click(page.one("clickable", page.quoted[0]))


@solves("click-collapsible", "click-collapsible-nodelay")
async def expand_and_submit(page):
    await page.click(page.one("tab"))
    await page.submit()


@solves("click-menu")
async def walk_a_menu(page):
    *parents, leaf = page.asks("Select (.*)").split(">")
    for name in parents:
        await page.mouse("hover", next(m for m in page.all("menuitem") if m.name == name))
    await page.click(page.one("menuitem", leaf))


@solves("click-pie", "click-pie-nodelay")
async def pick_from_a_pie(page):
    await page.click("+")
    await page.click(page.quoted[0])


@solves("navigate-tree")
async def search_a_tree(page):
    while not (found := page.all(name=page.quoted[0])):
        await page.click(page.one(clue="expandable-hitarea"))
    await page.click(found[-1])


@solves("ascending-numbers")
async def click_in_order(page):
    """The first click hides the other numbers under squares, so their places are remembered."""
    for number in sorted(page.all("clickable"), key=lambda each: int(each.name)):
        await page.click(min(page.all("clickable"), key=lambda c: abs(c.centre - number.centre)))


@solves("find-greatest")
async def pick_the_greatest(page):
    await page.click(max(page.all("clickable"), key=lambda card: int(card.name)))
    await page.submit()


@solves("odd-or-even")
async def mark_parity(page):
    numbers = [int(line) for line in page.body if re.fullmatch(r"-?\d+", line)]
    for row, number in enumerate(numbers):
        await page.click(page.all(name="Odd" if number % 2 else "Even")[row])
    await page.submit()


@solves("generate-number")
async def generate_until_it_fits(page):
    kind, bound = page.asks(r"(less|greater|odd|even)\D*(\d*)")
    while True:
        await page.click("Generate")
        number = int(page.body[0])
        fits = {"odd": number % 2, "even": not number % 2}
        if bound:
            fits = {"less": number < int(bound), "greater": number > int(bound)}
        if fits[kind]:
            break
    await page.submit()


@solves("stock-market")
async def buy_when_cheap(page):
    """The price moves between the look and the click, so the margin wanted starts wide."""
    limit = float(page.asks(r"\$([\d.]+\d)"))
    for looks in count():
        if float(page.shows(r"\$([\d.]+)")) <= limit - max(3 - looks / 10, 0):
            break
        await page.look()
    await page.click("Buy")


@solves("tic-tac-toe")
async def play_to_win(page):
    while True:
        cells = page.all("clickable")
        board = "".join(cell.clue[-1] if "mark" in cell.clue else " " for cell in cells)
        if " " not in board:
            raise Stuck("the game is drawn")
        moves = _moves(board, "x")
        await page.click(cells[max(moves, key=lambda cell: _chance(moves[cell]))])


def _moves(board, mark):
    return {n: board[:n] + mark + board[n + 1 :] for n, cell in enumerate(board) if cell == " "}


def _has_won(board, mark):
    rows = [board[n : n + 3] for n in (0, 3, 6)] + [board[n::3] for n in range(3)]
    return mark * 3 in [*rows, board[::4], board[2:7:2]]


@cache
def _chance(board):
    """That X wins, with O to move, if O plays its best half of the time and otherwise anywhere."""
    if _has_won(board, "x") or " " not in board:
        return float(_has_won(board, "x"))
    chances = [
        0 if _has_won(reply, "o") else max(map(_chance, _moves(reply, "x").values()), default=0)
        for reply in _moves(board, "o").values()
    ]
    return (min(chances) + sum(chances) / len(chances)) / 2
