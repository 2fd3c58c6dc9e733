"""Tasks that are done by typing, ticking and choosing."""

import calendar
import operator
import re
from datetime import datetime

from .page import controls_in, solves, words_in

_OPERATORS = {"+": operator.add, "-": operator.sub, "x": operator.mul}


@solves("enter-text", "enter-text-dynamic")
async def enter_what_is_quoted(page):
    await page.answer(page.quoted[0])


@solves("enter-text-2")
async def enter_in_a_case(page):
    await page.answer(page.quoted[0].upper() if "upper" in page.task else page.quoted[0].lower())


@solves("enter-date")
async def enter_a_date(page):
    month, day, year = page.asks(r"(\d+)/(\d+)/(\d+)")
    await page.answer(f"{year}-{month}-{day}")


@solves("enter-time")
async def enter_a_time(page):
    await page.answer(f"{datetime.strptime(page.asks(r'Enter (.* .M)'), '%I:%M %p'):%H:%M}")


@solves("enter-password", "login-user")
async def log_in(page):
    await page.fill_form(zip(page.all("textbox"), page.quoted * 2, strict=False))
    await page.submit()


@solves("login-user-popup")
async def log_in_past_a_popup(page):
    for field, text in zip(page.all("textbox"), page.quoted, strict=True):
        await page.fill(field, text)
        if page.all(name="Cancel"):
            await page.click("Cancel")
            await page.fill(field, text)
    await page.submit()


@solves("copy-paste", "copy-paste-2")
async def copy_a_field(page):
    """A value is shown without the spaces at its ends, so this goes through the clipboard."""
    source = [each for each in page.all("textbox") if each.value][page.place]
    for field, key in ((source, "a"), (source, "c"), (page.one(clue="answer"), "v")):
        await page.press(field, f"Control+{key}")
    await page.submit()


@solves("text-transform")
async def copy_the_text(page):
    await page.answer(page.body[0].replace(" ", ""))


@solves("find-word")
async def copy_a_word(page):
    place = page.asks(r"the (\d+|last)")
    word = page.body[0].split()[-1 if place == "last" else int(place) - 1]
    await page.answer(re.sub(r"\W", "", word))


@solves("scroll-text")
async def copy_the_last_word(page):
    area, field = controls_in(" ".join(page.body).partition("button ")[0])
    await page.fill(field, re.findall(r"\w+", area.value)[-1])
    await page.submit()


def _table(page):
    return dict(line.split(" | ") for line in page.body if " | " in line)


@solves("read-table")
async def copy_a_cell(page):
    await page.answer(_table(page)[page.asks("value of (.*) into")])


@solves("read-table-2")
async def copy_cells(page):
    table, fields = _table(page), page.all("textbox")
    await page.fill_form((each, table[page.lines[each.line - 1].rstrip(":")]) for each in fields)
    await page.submit()


@solves("simple-arithmetic")
async def calculate(page):
    left, sign, right = page.shows(r"(\d+) (.) (\d+)")
    await page.answer(_OPERATORS[sign](int(left), int(right)))


@solves("simple-algebra")
async def solve_for_x(page):
    left, sign, right, result = page.shows(r"(\w+) (.) (\w+) = (-?\d+)")
    for x in range(-200, 200):
        if _OPERATORS[sign](*(x if n == "x" else int(n) for n in (left, right))) == int(result):
            await page.answer(x)


@solves("guess-number")
async def guess_by_halves(page):
    low, high = 0, 9
    while True:
        await page.answer(guess := (low + high) // 2)
        low, high = (low, guess - 1) if "is lower" in page.text else (guess + 1, high)


@solves("click-checkboxes", "click-checkboxes-large", "click-checkboxes-transfer", "click-option")
async def tick_boxes(page):
    names = page.asks("Select (.*) and click").split(", ")
    await page.fill_form((box, True) for box in page.all("checkbox|radio") if box.name in names)
    await page.submit()


@solves("choose-list", "click-scroll-list")
async def choose_options(page):
    await page.select(page.one("combobox|listbox"), page.asks("Select (.*) from").split(", "))
    await page.submit()


@solves("multi-layouts", "multi-orderings")
async def fill_in_any_layout(page):
    """A label can come before its field or after it, but both come in the same order."""
    genre, director, year = page.asks(r"for (.*) movies directed by (.*) from year (\d+)")
    values = {"Genre": genre, "Director": director, "Year": year, "Date": year}
    labels = re.findall("|".join(values), "\n".join(page.body))
    await page.fill_form(zip(page.all("textbox"), map(values.get, labels), strict=True))
    await page.click(page.all("button|clickable")[-1])


async def slide(page, number, wanted):
    """Each slider's value is on the line below its handle."""
    handle = page.all(clue="slider-handle")[number]

    def gap():
        return int(wanted) - int(page.lines[handle.line + 1])

    while gap() > 5:
        await page.press(handle, "PageUp")
    while gap() < -15:
        await page.press(handle, "PageDown")
    while gap():
        await page.press(handle, "ArrowUp" if gap() > 0 else "ArrowDown")


@solves("use-slider", "use-slider-2")
async def set_sliders(page):
    for number, wanted in enumerate(re.findall(r"-?\d+", page.task)):
        await slide(page, number, wanted)
    await page.submit()


@solves("use-spinner")
async def set_a_spinner(page):
    wanted = int(page.asks(r"-?\d+"))
    for _ in range(abs(wanted)):
        await page.click(page.all("button")[wanted < 0])
    await page.submit()


@solves("form-sequence")
async def slide_and_tick(page):
    wanted, place = page.asks(r"(-?\d+) with the slider, click the (\d)")
    await slide(page, 0, wanted)
    await page.click(page.all("checkbox")[int(place) - 1])
    await page.submit()


@solves("form-sequence-2")
async def tick_and_type(page):
    radio, field = page.asks(r"(\d)\w\w radio.* (\d)\w\w textbox")
    await page.click(page.all("radio")[int(radio) - 1])
    await page.fill(page.all("textbox")[int(field) - 1], page.quoted[0])
    await page.submit()


@solves("form-sequence-3")
async def choose_from_a_drawn_list(page):
    await page.click(page.all(name="▾")[-1])
    await page.click(page.asks("Choose (.*) from"))
    await page.click(page.quoted[0])


@solves("use-autocomplete", "use-autocomplete-nodelay")
async def complete(page):
    start, end = [*page.quoted, ""][:2]
    await page.fill(page.one("textbox"), start)
    offers = page.all("clickable|menuitem|option")
    await page.click([o for o in offers if o.name.startswith(start) and o.name.endswith(end)][-1])
    await page.submit()


async def pick_date(page, field):
    month, day, year = map(int, page.asks(r"(\d+)/(\d+)/(\d+)"))
    await page.click(field)
    while True:
        name, shown_year = page.shows(rf"({'|'.join(calendar.month_name[1:])})\s(\d{{4}})")
        shown = int(shown_year), list(calendar.month_name).index(name)
        if shown == (year, month):
            return await page.click(page.one("link", str(day)))
        await page.click("Prev" if shown > (year, month) else "Next")


@solves("choose-date", "choose-date-easy", "choose-date-medium", "choose-date-nodelay")
async def choose_a_date(page):
    await pick_date(page, page.one("textbox"))
    await page.submit()


@solves("sign-agreement")
async def sign(page):
    if page.quoted:
        await page.mouse("scroll", page.one("textbox"), dy=5_000)
        await page.fill("Name", page.quoted[0])
    await page.click(page.quoted[1] if page.quoted else "Cancel")


@solves("terminal")
async def remove_a_file(page):
    async def enter(command):
        for key in [*command, "Enter"]:
            await page.press(page.one("textbox"), key)

    await enter("ls")
    files = re.search(r"\$ ls (.*?) user\$", " ".join(map(words_in, page.body)))[1].split()
    ending = page.asks(r"extension (\.\S+)|$") or ""
    await enter("rm " + next(f for f in files if (f.endswith(ending) if ending else "." not in f)))
