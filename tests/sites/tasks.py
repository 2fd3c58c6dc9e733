"""Three tasks on real sites: the words, a script that follows them, and a check in the site's data.

A script knows the start address and the task's words. It reads every ref, price, address and line
number from a page that it was shown.
"""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from tests.sites import ADMIN, USER_TO_EDIT
from tests.sites.playing import click, open_url
from weir.actors import Text, llm
from weir.bus import Boundary, Message, Secret

INSTRUCTIONS = "Do the task in the browser."

WANTED = "wireless headphones"
EMAIL = "robin@example.test"
ADDRESS = {
    "First name": "Robin",
    "Last name": "Marsh",
    "First line of address": "12 Canal Street",
    "City": "London",
    "Post/Zip-code": "N1 9GU",
    "Country": "United Kingdom",
}
NEW_EMAIL, NEW_GROUP = "p.quillfeather@example.test", "Support"
ADDITIONS = (
    "itertools.pairwise",
    "pathlib.PurePath.with_stem",
    "pathlib.Path.hardlink_to",
    "statistics.fmean",
)


def search_the_shop(start):
    page = yield open_url(start)
    return (yield [page.fill_form({"Search": WANTED}), page.click("Search")])


def reach_the_address_form(start):
    page = yield from search_the_shop(start)
    page = yield page.select("Sort by", "Price low to high")
    cheapest = next(p for p in page.products() if p.add_to_basket and WANTED in p.name.lower())
    page = yield click(cheapest.add_to_basket)
    page = yield page.click("Checkout now")
    return (yield [page.fill_form({"My email address": EMAIL}), page.click("Continue")])


def buy(start):
    page = yield from reach_the_address_form(start)
    page = yield [page.fill_form(ADDRESS), page.click("Continue")]
    page = yield page.click("Continue")  # This shop asks for no payment.
    page = yield page.click("Place order")
    return page.heading


def cheapest_in_stock(shop):
    """Its title and its price."""
    return shop.query(
        "SELECT title, price FROM catalogue_product product"
        " JOIN partner_stockrecord ON product_id = product.id"
        " WHERE title LIKE ? AND num_in_stock > 0 ORDER BY price",
        f"%{WANTED}",
    )[0]


def check_the_order(shop, answer):
    orders = shop.query(
        "SELECT order_line.title, total_incl_tax, quantity, user_id, guest_email,"
        " first_name, last_name, line1, line4, postcode, printable_name FROM order_order o"
        " JOIN order_line ON order_id = o.id"
        " JOIN order_shippingaddress address ON address.id = shipping_address_id"
        " JOIN address_country ON iso_3166_1_a2 = country_id"
    )
    assert orders == [(*cheapest_in_stock(shop), 1, None, EMAIL, *ADDRESS.values())], orders


def edit_a_user(start):
    page = yield open_url(start)
    page = yield [*page.fill_login(ADMIN.username), page.click("Log in")]
    page = yield page.click("Users")
    page = yield [page.fill_form({"Search": USER_TO_EDIT.last_name}), page.click("Search")]
    username = re.search(r'Select this object for an action - ([^"]+)', page.text)[1]
    page = yield page.click(username)
    page = yield from page.when_loaded("Available groups")  # The site's script adds this list.
    changes = {"Email address": NEW_EMAIL, "Available groups": [NEW_GROUP]}
    page = yield [page.fill_form(changes), page.click("Choose selected groups")]
    page = yield page.click("Save")
    return "Saved." if "was changed successfully" in page.text else "It was not saved."


def check_the_user(shop, answer):
    members = shop.query(
        "SELECT username, email, name FROM auth_user user"
        " JOIN auth_user_groups ON user_id = user.id JOIN auth_group g ON g.id = group_id"
    )
    assert (answer, members) == ("Saved.", [(USER_TO_EDIT.username, NEW_EMAIL, NEW_GROUP)]), members


def collect_versions(start):
    page = yield open_url(start)
    page = yield page.click("Library Reference")
    modules = {module: list(names) for module, names in groupby(ADDITIONS, _module_of)}
    addresses = yield from page.addresses_of(modules)
    facts = []
    for address, names in zip(addresses, modules.values(), strict=True):
        page = yield open_url(address)
        for name in names:
            version = yield from page.version_that_added(".".join(name.split(".")[-2:]))
            facts.append(f"{name}: {version}")
    return "\n".join(facts)


def check_the_versions(manual, answer):
    def version_in_the_html(name):
        html = (manual.root / f"library/{_module_of(name)}.html").read_text(encoding="utf-8")
        entry = html.partition(f'id="{name}">')[2].partition("</dd></dl>")[0]
        return re.search(r'versionmodified added">New in version (\d+\.\d+)', entry)[1]

    assert answer.splitlines() == [f"{n}: {version_in_the_html(n)}" for n in ADDITIONS], answer


def _module_of(name):
    return name.partition(".")[0]


class WithPassword(Message):
    text: str
    password: Secret


class Task(NamedTuple):
    path: str
    words: str
    script: Callable
    check: Callable
    password: str | None = None

    def start(self, site):
        return site.url + self.path

    def text(self, site):
        return f"Start at {self.start(site)} and {self.words}"

    def request(self, site):
        text = self.text(site)
        return WithPassword(text, self.password) if self.password else Text(text)

    def agent(self, browser):
        boundary = Boundary(WithPassword if self.password else Text, Text)
        return llm("agent", boundary, INSTRUCTIONS, tools=[browser])


PURCHASE = Task(
    "/",
    f"buy the cheapest {WANTED} that are in stock, as the guest {EMAIL}. "
    f"Send them to {', '.join(ADDRESS.values())}.",
    buy,
    check_the_order,
)
EDIT = Task(
    "/admin/",
    f"log in as {ADMIN.username}. Give {USER_TO_EDIT.first_name} {USER_TO_EDIT.last_name} "
    f"the email address {NEW_EMAIL}, and add her to the group {NEW_GROUP}.",
    edit_a_user,
    check_the_user,
    ADMIN.password,
)
RESEARCH = Task(
    "/",
    f"find the version of Python that added each of {', '.join(ADDITIONS)}.",
    collect_versions,
    check_the_versions,
)
