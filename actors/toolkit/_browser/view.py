"""What a model is shown of a page: some of its lines, and how to open each run of the others."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, groupby, pairwise

from weir.bus.lowlevel import clip

from ..._tools.results import Addition, ToolFailed
from .reading import CONTROL, REF, Line, Reading, Region, plain

_SMALL_MENU_BYTES = 300  # such as "previous" and "next", which are wanted on every page
_SMALL_PAGE_BYTES = 1_000
_FOLD_BYTES = 40
_MAX_SEEN = 20_000
_MAX_GONE = 8
_MAX_LISTED = 30
_FEW_MATCHES = 3
_LABEL_CHARS = 20
_LINES_AFTER_A_MATCH = 3
_LAST_LINES = 6
_WAY_ON = re.compile(r'\bbutton "|^link "2"|\blink "[Nn]ext\b')


class View:
    """Shows a tab to one agent, and remembers what it has seen, so as not to send that again.

    A new page replaces the one before it in the agent's context. A result that only adds to a page
    is an `Addition`, which leaves that page in the context, and so keeps the provider's cache.
    """

    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._shown: Reading | None = None
        self._menu_lines: set[int] = set()

    def has_seen(self, reading: Reading) -> bool:
        return bool(self._shown and self._shown.is_of_same_page(reading))

    def page(self, reading: Reading, start: int | None = None) -> str:
        """Dialogs and messages, then the content from its `#section`, and then any new menus."""
        lines, picker = reading.lines, _Picker(reading.lines, self._room * 7 // 8)

        def numbers(*kinds: str) -> list[int]:
            return [n for n, line in enumerate(lines) if line.region.kind in kinds]

        if start is None:
            start = next((n for n, line in enumerate(lines) if line.target), None)
        picker.take(numbers("dialog"), share=3 / 4)
        picker.take(numbers("message"), share=1 / 2)
        content, extras = numbers("main"), [numbers("other"), *self._new_menus(lines)]
        spare = picker.room - picker.size_of(content)
        if start is not None and spare < 0:
            picker.take(range(start, len(lines)))
        else:
            if spare < 0:  # the end of a form or a list has its total and its buttons
                end, is_long = content[: -_LAST_LINES - 1 : -1], spare < -2 * self._room
                picker.take((n for n in end if not is_long or _WAY_ON.search(lines[n].text)), 1 / 8)
            picker.share_out(extras, spare - 2 * _FOLD_BYTES if spare >= 0 else picker.room // 5)
            picker.take(content)
        self._shown = reading
        return _with_folds(lines, picker.taken, self._room // 8) or "The page is empty."

    def changes(self, reading: Reading) -> str:
        """What differs from the last reading that was shown, or the page if that is much."""
        before, lines = self._shown.lines if self._shown else [], reading.lines
        new, gone = _only_in(lines, before), _only_in(before, lines)
        if _without(lines, new) != _without(before, gone):
            return f"The order has changed.\n{self.page(reading)}"
        listed = [n for n in new if lines[n].region.kind != "options"]
        if sum(_size(lines[n]) for n in listed) > self._room * 3 // 4:
            start = None if lines[listed[0]].region.rank < 2 else listed[0]
            return f"Much has changed.\n{self.page(reading, start)}"
        self._shown = reading
        told = ["Changed (+ new, - gone):" if new or gone else "Nothing has changed."]
        if is_small := sum(map(_size, lines)) <= min(_SMALL_PAGE_BYTES, self._room // 2):
            told += ("+ " * (n in new) + line.text for n, line in enumerate(lines))
        else:
            told += (f"+ {lines[n].text}" for n in listed)
            if options := sorted(new.keys() - set(listed)):
                told.append(f"[New options are folded: expand {options[0] + 1}]")
        text = "\n".join([*told, *_gone([before[n] for n in gone], [lines[n] for n in new])])
        return text if is_small else Addition(text)

    def expand(self, reading: Reading, first: int, last: int) -> str:
        """Show the lines from `first` to `last`, counted from 1. A `last` of 0 means the end."""
        lines = reading.lines
        if not 1 <= first <= min(last or first, len(lines)):
            raise ToolFailed(f"The page has lines 1 to {len(lines)}. Give some of those, in order.")
        picker, end = _Picker(lines, self._room * 7 // 8), min(last or len(lines), len(lines))
        picker.take(range(first - 1, end))
        shown = picker.taken | {first - 1}
        return Addition(_with_folds(lines[:end], shown, self._room // 8, first - 1))

    def find(self, reading: Reading, text: str) -> str:
        """The lines that hold `text`, or else all of its words, each after its number."""
        lines, found = reading.lines, matches(reading, text)
        if not found:
            return f"Nothing on this page matches {text!r}."
        texts = {n: _with_leads(reading, lines[n], text) for n in found[: self._room // 20]}
        picker = _Picker(
            [_retold(line, texts.get(n)) for n, line in enumerate(lines)], self._room // 2
        )
        picker.take(found)
        picker.taken.add(found[0])
        left = [str(n + 1) for n in found if n not in picker.taken]
        # Under a heading, a label or a term that matches, the answer is often just below.
        labels = [n for n in found if len(plain(lines[n].text)) < len(text) + _LABEL_CHARS]
        for n in (found if len(found) <= _FEW_MATCHES else labels)[:_FEW_MATCHES]:
            below = range(n + 1, min(n + 1 + _LINES_AFTER_A_MATCH, len(lines)))
            picker.take((m for m in below if lines[m].region is lines[n].region), share=1 / 3)
        told = [f"{n + 1}: {picker.lines[n].text}" for n in sorted(picker.taken)]
        if left:
            listed = ", ".join(left[:_MAX_LISTED]) + ", …" * (len(left) > _MAX_LISTED)
            told.append(f"[{len(left)} more lines match. Use other words, or expand {listed}]")
        return "\n".join(told)

    def _new_menus(self, lines: Sequence[Line]) -> list[list[int]]:
        """Of each menu, the lines that no earlier page had. Those of a small one always count."""
        menus: dict[Region, list[int]] = {}
        for n, line in enumerate(lines):
            if line.region.is_menu:
                menus.setdefault(line.region, []).append(n)
        keys = {n: hash(REF.sub("", lines[n].text)) for menu in menus.values() for n in menu}
        new = [
            menu
            if sum(_size(lines[n]) for n in menu) <= _SMALL_MENU_BYTES
            else [n for n in menu if keys[n] not in self._menu_lines]
            for menu in menus.values()
        ]
        if len(self._menu_lines) > _MAX_SEEN:
            self._menu_lines.clear()
        self._menu_lines.update(keys.values())
        return new


class _Picker:
    """Chooses lines until its room is used up."""

    def __init__(self, lines: Sequence[Line], room: int) -> None:
        self.lines, self.room = lines, room
        self.taken: set[int] = set()

    def size_of(self, numbers: Iterable[int]) -> int:
        return sum(_size(self.lines[n]) for n in numbers)

    def take(self, numbers: Iterable[int], share: float = 1) -> None:
        """Take lines in order, for as long as they fit in this `share` of the room that is left."""
        floor = self.room * (1 - share)
        for n in numbers:
            if n not in self.taken:
                # A line that stands alone also costs the mark of the fold beside it.
                size = _size(self.lines[n]) + _FOLD_BYTES * self.taken.isdisjoint((n - 1, n + 1))
                if self.room - size < floor:
                    return
                self.room -= size
                self.taken.add(n)

    def share_out(self, groups: Sequence[Sequence[int]], room: int) -> None:
        """Small groups come whole, and the large ones get equal parts of what is left."""
        floor, waiting = self.room - room, sorted(filter(None, groups), key=self.size_of)
        for done, group in enumerate(waiting):
            self.take(group, (self.room - floor) / (len(waiting) - done) / max(self.room, 1))


def matches(reading: Reading, text: str) -> list[int]:
    """A phrase is found even where a link or the end of a line comes in the middle of it."""
    wanted, lines = " ".join(text.casefold().split()), reading.lines
    words = [" ".join(plain(line.text).casefold().split()) + " " for line in lines]
    starts = list(accumulate(map(len, words), initial=0))
    places = re.finditer(re.escape(wanted), "".join(words))
    found = {bisect_right(starts, place.start()) - 1 for place in places}
    marked = [line.text.casefold() for line in lines]
    found |= {n for n, line in enumerate(marked) if wanted in line}
    if not found:
        leads = (" ".join([marked[n], *_addresses(reading, line)]) for n, line in enumerate(lines))
        found = {n for n, line in enumerate(leads) if all(w in line for w in wanted.split())}
    return sorted(found)


def _addresses(reading: Reading, line: Line) -> list[str]:
    return [reading.links.get(ref, "").casefold() for ref in REF.findall(line.text)]


def _with_leads(reading: Reading, line: Line, text: str) -> str:
    """A found line, with the address of each matching link and a ref for matching plain text."""
    here, site = reading.url.partition("#")[0], "/".join(reading.url.split("/")[:3])

    def lead(control: re.Match[str]) -> str:
        address = reading.links.get(REF.findall(control[0])[0], "")
        if not (address and text.casefold() in f"{control[1]} {address}".casefold()):
            return control[0]
        short = re.sub(f"^({re.escape(here)}(?=#)|{re.escape(site)}(?=/))", "", address)
        return f"{control[0]} → {clip(short, 200)}"

    return CONTROL.sub(lead, line.text) + f" [ref={line.near}]" * bool(line.near)


def _retold(line: Line, text: str | None) -> Line:
    return line._replace(text=text) if text else line


def _size(line: Line) -> int:
    return len(line.text.encode()) + line.text.count('"') + 2  # as it is within JSON


def _only_in(lines: Sequence[Line], others: Sequence[Line]) -> dict[int, None]:
    """The numbers, in order, of the lines that have no counterpart among the others."""
    left, numbers = Counter(line.text for line in others), dict[int, None]()
    for n, line in enumerate(lines):
        left[line.text] -= 1
        if left[line.text] < 0:
            numbers[n] = None
    return numbers


def _without(lines: Sequence[Line], numbers: Collection[int]) -> list[str]:
    """The texts of the lines that are not in `numbers`, for comparing the order of two readings.

    Texts that occur twice are left out, since there is no telling which of the two has gone.
    """
    counts = Counter(line.text for line in lines)
    return [
        line.text for n, line in enumerate(lines) if n not in numbers and counts[line.text] == 1
    ]


def _gone(lines: Sequence[Line], new: Sequence[Line]) -> list[str]:
    """List the lines that have gone, except controls that only changed and so are among the new."""
    kept = {ref for line in new for ref in REF.findall(line.text)}
    gone = [line for line in lines if not kept >= (set(REF.findall(line.text)) or {""})]
    told = [f"- {clip(plain(line.text), 80)}" for line in gone[:_MAX_GONE]]
    return told + [f"- and {len(gone) - _MAX_GONE} more lines"] * (len(gone) > _MAX_GONE)


def _with_folds(lines: Sequence[Line], shown: Collection[int], room: int, start: int = 0) -> str:
    """Join the lines that are `shown`, with a fold in place of each run of the others.

    `room` is the bytes that the folds may spend on naming the headings and menus inside them.
    """
    posts = _signposts(lines, [n for n in range(start, len(lines)) if n not in shown], room)
    told = []
    for is_shown, group in groupby(range(start, len(lines)), shown.__contains__):
        run = list(group)
        if is_shown or (len(run) == 1 and _size(lines[run[0]]) <= _FOLD_BYTES):
            for n in run:
                region = lines[n].region
                if region.rank < 2 and (n == 0 or lines[n - 1].region is not region):
                    told.append(f"[{_title(region)}]")
                elif region.rank >= 2 and n and lines[n - 1].region.rank < 2:
                    told.append("[page]")
                told.append(lines[n].text)
        else:
            inside = "".join(f" | {n + 1} {posts[n]}" for n in run if n in posts)
            told.append(f"[folded to line {run[-1] + 1}: expand {run[0] + 1}{inside}]")
    return "\n".join(told)


def _signposts(lines: Sequence[Line], folded: Sequence[int], room: int) -> dict[int, str]:
    """The titles that folds give, by line. Menus and lists come first, then the top headings."""
    posts = []
    for before, n in pairwise([-2, *folded]):
        line = lines[n]
        if line.region.rank > 3 and (before < n - 1 or lines[before].region is not line.region):
            posts.append((1, n, _title(line.region)))
        elif line.level and not line.region.is_menu:
            posts.append((line.level, n, clip(plain(line.text).lstrip("# "), 50)))
    posts.sort()
    sizes = accumulate(len(title.encode()) + 8 for _, _, title in posts)
    return {n: title for (_, n, title), size in zip(posts, sizes, strict=True) if size <= room}


def _title(region: Region) -> str:
    return f"{region.kind} {clip(region.name, 50)}".strip()
