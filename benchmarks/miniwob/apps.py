"""Tasks in small applications: a mailbox, a feed, a search engine and some shops."""

import re

from .forms import pick_date
from .page import solves

_INTENTS = {
    "reply": r"\b(repl|respon|answer|tell|write|say)|\"",
    "trash": r"delet|trash|remov|eras|rid of|discard",
    "star": r"\bstar|important",
}


@solves("email-inbox", "email-inbox-delete", "email-inbox-forward", "email-inbox-important")
@solves("email-inbox-noscroll", "email-inbox-reply", "email-inbox-star-reply")
@solves("email-inbox-forward-nl", "email-inbox-forward-nl-turk", "email-inbox-nl-turk")
async def handle_mail(page):
    """The names in the instruction tell whose mail is meant, and who is to get it."""
    mails = {mail.name.split()[0]: mail for mail in page.all("clickable") if mail.name}
    request = re.sub('".*"', '""', page.task)
    names = re.findall(r"\b[A-Z][\w-]+", request)
    receivers = re.findall(
        r"\b(?:to|[Ss]end|[Gg]ive|[Ff]orward|with) ([A-Z][\w-]+)\b(?!')", request
    )
    senders = re.findall(r"(?:from|by) ([A-Z][\w-]+)", request) + re.findall(r"(\w+)'s", request)
    known = [name for name in (*senders, *names) if name in mails]
    sender = min(known, key=lambda name: name in receivers and name not in senders)
    intent = next((i for i, words in _INTENTS.items() if re.search(words, request, re.I)), None)
    if intent in ("trash", "star"):
        await page.click(page.after(mails[sender].name, clue=intent))
        return
    await page.click(mails[sender])
    await page.click("Reply" if intent else "Forward")
    if intent:
        await page.fill(page.all("textbox")[-1], page.quoted[0])
    else:
        others = [name for name in (*receivers, *names[1:], *names) if name != sender]
        await page.fill(page.one("textbox"), others[0])
    await page.click(page.one(clue="send"))


async def click_an_icon(page, icon):
    """It shrinks to nothing under the pointer, until its second image has loaded."""
    await page.mouse("hover", icon)
    await page.click(icon)


@solves("social-media")
async def act_on_a_post(page):
    user, action = page.asks(r"@\w+") + " ", page.quoted[0]
    if action in ("Reply", "Retweet", "Like"):
        await click_an_icon(page, page.after(user, clue=action.lower()))
        return
    await click_an_icon(page, page.after(user, clue="more"))
    await page.click([item for item in page.all() if item.name.startswith(action)][-1])


@solves("social-media-all", "social-media-some")
async def act_on_posts(page):
    amount, user = page.asks(r"on (\w+) posts? by (@\w+)")
    buttons = page.all(clue=page.quoted[0].lower())
    authors = re.findall(r"@\w+", "\n".join(page.body))
    theirs = [button for button, author in zip(buttons, authors, strict=True) if author == user]
    for button in theirs[: None if amount == "all" else int(amount)]:
        await click_an_icon(page, button)
    await page.submit()


@solves("search-engine")
async def open_a_result(page):
    await page.answer(page.quoted[0])

    def results():
        return [link for link in page.all("link") if not re.fullmatch(r"[\d<>]+", link.name)]

    sheet, place = divmod(page.place, len(results()))
    if sheet:
        await page.click(page.one("link", str(sheet + 1)))
    await page.click(results()[place])


@solves("phone-book")
async def look_someone_up(page):
    name, detail = page.asks(r"Find (.*) in the .* their (\w+)")
    while f"## {name}" not in page.body:
        await page.click(page.one("link", ">"))
    await page.click(page.after(f"{detail.title()}:"))


@solves("order-food")
async def order_food(page):
    if "one of each" in page.task:
        dishes = [dish.strip() for dish in page.asks(": (.*)").split(",")]
    else:
        amount, kind = page.asks(r"(\d+) items that .* ([\w-]+)\.?$")
        dishes = [f'img "{kind}"'] * int(amount)
    for dish in dishes:
        await page.click(page.after(dish, name="+"))
    await page.submit()


async def book_the_best(page):
    buttons = [button for button in page.all("button") if "$" in button.name]
    if re.search("shortest|longest", page.task):
        times = re.findall(r"(\d+)h (\d+)m", page.text)
        measures = [(int(hours), int(minutes)) for hours, minutes in times]
    else:
        measures = [int(button.name.partition("$")[2]) for button in buttons]
    best = min if re.search("shortest|cheapest", page.task) else max
    await page.click(buttons[measures.index(best(measures))])


solves("buy-ticket")(book_the_best)


@solves("book-flight", "book-flight-nodelay")
async def book_a_flight(page):
    for field, place in zip(("From:", "To:"), page.asks("from: (.*) to: (.*) on"), strict=True):
        await page.fill(field, place)
        await page.click([offer for offer in page.all() if place in offer.name][-1])
    await pick_date(page, page.all("textbox")[-1])
    await page.click("Search")
    await book_the_best(page)


@solves("daily-calendar")
async def add_an_event(page):
    """A slot that another event lies over says so when the pointer is sent to it."""
    amount, unit = page.asks(r"([\d.]+) (min|hour)")
    length = round(float(amount) / (30 if unit == "min" else 0.5))
    first, last = (
        2 * (int(hour) % 12 + 12 * (half == "P"))
        for hour, half in re.findall(r"(\d+)([AP])M", page.task)
    )
    free = []
    for slot in page.all(clue="half-hour")[first:last]:
        free = [] if "is covered" in await page.mouse("hover", slot) else [*free, slot]
        if len(free) == length:
            break
    await page.mouse("drag", free[0], to=free[-1])
    if not page.all(name="Event name"):  # the event is drawn above the slots, and must be let go
        await page.click(await page.ref_of("New event"))
    await page.fill("Event name", page.quoted[0])
    await page.click("Create")
