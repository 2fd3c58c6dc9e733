"""Plays a script as a model would: all that it knows of a site comes from its prompt.

A script is a generator. It yields the calls of one turn, is sent the `Page` that they led to, and
returns its answer.
"""

import re
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from weir.actors.testing import Call

NEW_IN = re.compile(r"New in version (\d+\.\d+)")


class Product(NamedTuple):
    name: str
    price: float
    add_to_basket: str | None
    """The ref of its button, if it is in stock."""


class Page:
    """What the browser's tools have shown of the page that the tab is on."""

    def __init__(self, results):
        self.results, self.latest = results, results[-1]
        self.heading = self.latest.partition("\n")[0]
        of_this_page = takewhile(lambda result: result.startswith(self.heading), reversed(results))
        self.text = "\n".join(of_this_page)

    def ref(self, role, name):
        """Of the newest control whose name is `name`, or begins with those words."""
        name = rf'{re.escape(name)}(?:[: ](?:[^"\\\n]|\\.)*)?'
        found = re.search(rf'\b(?:{role}) "{name}"(?: \[\w+\])* \[ref=(\w+)\]', self.text)
        assert found, f"No {role} {name} was shown in:\n{self.text}"
        return found[1]

    def click(self, name):
        return click(self.ref("link|button", name))

    def select(self, name, option):
        return Call("select", {"ref": self.ref("combobox", name), "option": option})

    def fill_form(self, values):
        refs = (self.ref("textbox|combobox|listbox", name) for name in values)
        fields = [{"ref": r, "value": v} for r, v in zip(refs, values.values(), strict=True)]
        return Call("fill_form", {"fields": fields})

    def fill_login(self, username):
        password = {"ref": self.ref("textbox", "Password"), "secret": "<secret:password>"}
        return [self.fill_form({"Username": username}), Call("fill_secret", password)]

    def when_loaded(self, words):
        """A script that waits for the words, if the page was shown before it had them."""
        if words in self.text or "The page is still loading." not in self.latest:
            return self
        yield Call("find", {"text": words, "wait": 10})
        return (yield Call("look"))

    def products(self):
        """Those of a shop's list, in the order shown."""
        for entry in re.split(r'\blink "', self.latest)[1:]:
            if price := re.search(r"£([\d.]+)\n.*(In stock|Unavailable)\n", entry):
                button = re.search(r'button "Add to basket" \[ref=(\w+)\]', entry)
                yield Product(entry.partition('"')[0], float(price[1]), button and button[1])

    def addresses_of(self, modules):
        """A script that looks for the modules in a table of contents."""
        page = yield [Call("find", {"text": module}) for module in modules]
        return [re.search(rf'link "{m} — .*" \[ref=\w+\] → (\S+)', page.text)[1] for m in modules]

    def version_that_added(self, name):
        """A script that finds the entry for a function, and reads on until it gives a version."""
        page = yield Call("find", {"text": f"{name}("})
        line = re.search(rf"^(\d+): {re.escape(name)}\(", page.latest, re.MULTILINE)[1]
        page = yield Call("expand", {"line": int(line)})
        return NEW_IN.search(page.latest)[1]


class Player:
    """A rule for a scripted model. In a new process, it catches up from the prompt's history."""

    def __init__(self, script, page=Page):
        self._script, self._page = script, page
        self._move, self._messages_read = next(script), 1

    def __call__(self, prompt):
        for end in range(self._messages_read + 2, len(prompt.messages) + 1, 2):
            page = self._page(replace(prompt, messages=prompt.messages[:end]).results)
            try:
                self._move = self._script.send(page)
            except StopIteration as ending:
                self._move = ending.value
            self._messages_read = end
        return self._move


def open_url(url):
    return Call("open_url", {"url": url})


def click(ref):
    return Call("click", {"ref": ref})
