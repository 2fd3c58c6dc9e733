"""All that a solver can see and do: it calls the browser's tools, and reads what they return."""

import json
import math
import re
import types
from dataclasses import dataclass

from weir.actors.testing import Call

SOLVERS = {}

_STRING = r'"(?:[^"\\]|\\.)*"'
_CONTROL = re.compile(
    rf"(?P<role>\w+) (?:(?P<name>{_STRING}) |\((?P<clue>(?:[^()]|\([^()]*\))*)\) )?"
    rf"\[ref=(?P<ref>\w+)\](?: \((?P<states>[^()]*)\))?(?: = (?P<value>{_STRING}))?"
)
_FOLD = re.compile(r"\[folded to line (\d+): expand (\d+).*")
_STILL_LOADING = "The page is still loading."


def solves(*tasks):
    def register(solver):
        SOLVERS.update(dict.fromkeys(tasks, solver))
        return solver

    return register


class Stuck(Exception):
    """The page does not show what the solver needs."""


@dataclass(frozen=True)
class Control:
    role: str
    name: str
    clue: str
    ref: str
    states: str
    value: str
    line: int

    @property
    def colour(self):
        return tuple(bytes.fromhex(_found(r"#(\w{6})", self.states)))

    @property
    def size(self):
        return tuple(map(int, _found(r"(\d+)×(\d+)", self.states)))

    @property
    def centre(self):
        """As a complex number, which makes geometry short."""
        return complex(*map(int, _found(r"centred at (-?\d+),(-?\d+)", self.states)))


@types.coroutine
def call(tool, **arguments):
    """Hands a call to whoever plays the solver, and is sent the text of its result."""
    return (yield Call(tool, arguments))


class Page:
    """`lines` is the page as the tools last showed it, and `task` is the instruction in it."""

    def __init__(self):
        self.lines, self.task = [], ""

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def body(self):
        """The lines below the instruction."""
        return self.lines[self.lines.index(self.task) + 1 :]

    @property
    def quoted(self):
        return re.findall(r'"([^"]*)"', self.task)

    @property
    def place(self):
        """The index that the instruction's "2nd" or "3rd" means, and 0 if it has no such word."""
        return int(self.asks(r"(\d+)(?:st|nd|rd|th)\b|$") or 1) - 1

    def asks(self, pattern):
        return _found(pattern, self.task)

    def shows(self, pattern):
        return _found(pattern, "\n".join(self.body))

    def all(self, role=".*", name=None, clue=""):
        """The controls whose role and clue match these patterns, and which have this name."""
        return [
            control
            for number, line in enumerate(self.lines)
            for control in controls_in(line, number)
            if re.fullmatch(role, control.role)
            and name in (None, control.name)
            and re.search(clue, control.clue)
        ]

    def one(self, role=".*", name=None, clue=""):
        if not (found := self.all(role, name, clue)):
            raise Stuck(f"no control has role={role!r}, name={name!r} and clue={clue!r}")
        return found[0]

    def after(self, words, role=".*", name=None, clue=""):
        """The first such control on or below the first line of the body that has these words."""
        first = len(self.lines) - len(self.body)
        line = next((n for n, text in enumerate(self.body, first) if words in text), math.inf)
        if not (found := [each for each in self.all(role, name, clue) if each.line >= line]):
            raise Stuck(f"no {name or clue or role} follows {words!r}")
        return found[0]

    async def open(self, url):
        result = await call("open_url", url=url)
        while _STILL_LOADING in result:
            result = await call("look")
        await self._read(result)
        after_dialog = self.text.rpartition("[page]\n")[2]
        self.task = after_dialog.partition("\n")[0]

    async def look(self):
        await self._read(await call("look"))

    async def find(self, text, wait=0):
        return (await call("find", text=text, wait=wait)).partition("\n")[2]

    async def wait_for(self, text):
        await self.find(text, wait=10)
        await self.look()

    async def ref_of(self, words):
        """The ref that `find` gives for the last element with these words."""
        found = [line for line in (await self.find(words)).split("\n") if words in line]
        return _found(r"\[ref=(\w+)\]$", found[-1])

    async def act(self, tool, **arguments):
        """A small page comes back whole. Of a larger one only changes do, so it is looked at."""
        result = await call(tool, **arguments)
        lines = _content(result)
        if self.task in lines and "[folded" not in result:
            self.lines = [line.removeprefix("+ ") for line in lines[1:] if line[:2] != "- "]
        else:
            await self.look()
        return result

    async def click(self, target):
        await self.act("click", ref=self._ref(target))

    async def fill(self, target, text):
        await self.act("fill", ref=self._ref(target), text=str(text))

    async def select(self, target, option):
        await self.act("select", ref=self._ref(target), option=option)

    async def fill_form(self, pairs):
        fields = [{"ref": self._ref(target), "value": value} for target, value in pairs]
        if fields:
            await self.act("fill_form", fields=fields)

    async def press(self, target, key):
        await self.act("press", ref=self._ref(target), key=key)

    async def mouse(self, action, target, to=None, **where):
        ends = {"to": self._ref(to)} if to else {}
        return await self.act("mouse", action=action, ref=self._ref(target), **ends, **where)

    async def submit(self):
        await self.click(self.all("button")[-1])

    async def answer(self, text):
        await self.fill(self.all("textbox|spinbutton")[-1], text)
        await self.submit()

    def _ref(self, target):
        """A target is a control, a ref, or the name of a control."""
        if isinstance(target, Control):
            return target.ref
        return target if re.fullmatch(r"e\d+", target) else self.one(name=target).ref

    async def _read(self, result):
        self.lines, waiting = [], _content(result)
        while waiting:
            if fold := _FOLD.match(line := waiting.pop(0)):
                opened = await call("expand", line=int(fold[2]), last=int(fold[1]))
                waiting[:0] = _content(opened)
            else:
                self.lines.append(line)


def controls_in(line, number=0):
    for found in _CONTROL.finditer(line):
        name, value = (json.loads(found[part] or '""') for part in ("name", "value"))
        clue, states = found["clue"] or "", found["states"] or ""
        yield Control(found["role"], name, clue, found["ref"], states, value, number)


def words_in(line):
    """The line with each control's mark replaced by its name."""
    return _CONTROL.sub(lambda found: json.loads(found["name"] or '""'), line).strip()


def _content(result):
    return [line for line in result.split("\n")[1:] if not line.startswith(_STILL_LOADING)]


def _found(pattern, text):
    """The one group of the pattern, or a tuple of its several."""
    if not (found := re.search(pattern, text, re.MULTILINE)):
        raise Stuck(f"nothing matches {pattern!r}")
    return found.groups() if len(found.groups()) > 1 else found[len(found.groups())]
