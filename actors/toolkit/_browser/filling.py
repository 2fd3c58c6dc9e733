"""Giving a field its value, in the way that its kind takes, or failing with the reason."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from weir.bus import Message, Secret
from weir.bus.lowlevel import Schema

from ..._tools.results import ToolFailed
from .elements import Element
from .files import upload_of
from .hands import Hands
from .origins import origin_of
from .window import MOMENT_S

_PLACEHOLDER = re.compile(r"<secret:(\w+)(#\d+)?>")
_TOGGLES = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")
_NOT_FIELDS = ("", "button", "link", "option", "tab")
_FORMATS = {
    "date": "2031-12-24",
    "time": "17:30",
    "datetime-local": "2031-12-24T17:30",
    "month": "2031-12",
    "week": "2031-W52",
    "color": "#ff8800",
    "number": "12.5",
    "range": "a number within its range",
}
_MAX_OPTIONS_TOLD = 20


class _Typed(Message):
    secret: Secret


_TYPED = Schema(_Typed)


async def fill(element: Element, values: Sequence[str], hands: Hands) -> None:
    facts, first = element.facts, next(iter(values), "")
    names_a_file = first.partition(" ")[0] in hands.ctx.artifacts
    if facts.type == "select":
        await _choose(element, values)
    elif facts.type == "file" or (names_a_file and facts.role in _NOT_FIELDS):
        await _upload(element, values, hands)
    elif facts.role in _NOT_FIELDS:
        raise element.failure("is not a field. If it opens a list, click it, then an option.")
    elif len(values) > 1:
        raise element.failure("takes one value, and not a list.")
    elif facts.role in _TOGGLES:
        await _toggle(element, first.casefold())
    else:
        await _type(element, first, hands)


async def _type(element: Element, value: str, hands: Hands) -> None:
    """Type into a field, and fail where Chromium would silently cut the text or drop a date."""
    from playwright.async_api import Error

    text, example = _revealed(value, element, hands), _FORMATS.get(element.facts.type)
    if 0 <= element.facts.limit < len(text):
        raise element.failure(f"takes at most {element.facts.limit} characters.")
    await element.require(typing=True, secret=value if text != value else "")
    try:
        await element.handle.fill(text, force=True)
        if not (example and text.strip()) or await element.handle.input_value():
            return
    except Error as error:
        if "Element is not an" in error.message:
            raise element.failure("cannot be typed into. Use click or press on it.") from None
        if not example:
            raise
    raise element.failure(f"does not take that. Write it as {example}.")


def _revealed(value: str, element: Element, hands: Hands) -> str:
    """Replace a secret's placeholder with the secret, if the field's own frame may be given it."""
    if not (placeholder := _PLACEHOLDER.fullmatch(value)):
        return value
    if hands.secrets is not None:
        allowed, here = hands.secrets.get(placeholder[1], ()), origin_of(element.frame.url)
        if here not in allowed:
            where = f"only at {', '.join(allowed)}" if allowed else "into no page"
            raise ToolFailed(f"{value} can be typed {where}. This field is at {here or 'no site'}.")
    typed: _Typed = hands.ctx.parse(_TYPED, msgspec.json.encode({"secret": value}))
    return typed.secret


async def _toggle(element: Element, value: str) -> None:
    if value not in ("true", "false"):
        raise element.failure("takes true or false.")
    if element.facts.checked != (value == "true"):
        if "radio" in element.facts.role and value == "false":
            raise element.failure("cannot be cleared. Choose another of its group.")
        await element.click()


async def _choose(element: Element, values: Sequence[str]) -> None:
    await element.require()
    if len(values) != 1 and element.facts.role != "listbox":
        raise element.failure("takes exactly one option.")
    indexes = [_option(element, value) for value in values]
    await element.handle.select_option(index=indexes, force=True)


def _option(element: Element, wanted: str) -> int:
    """Find an option's index by its label, then by its value, then by its label in any case."""
    options, text = element.facts.options, " ".join(wanted.split())
    labels = [option[0] for option in options]
    searches = (
        [label == text for label, _, _, _ in options],
        [own == text for _, own, _, _ in options],
        [value == wanted for _, _, value, _ in options],
        [own.casefold() == text.casefold() for _, own, _, _ in options],
    )
    for hits in searches:
        found = [index for index, hit in enumerate(hits) if hit]
        if len(meant := {labels[index] for index in found}) > 1:
            raise element.failure(f"has several such options: {_listed(sorted(meant))}.")
        if found and options[found[0]][3]:
            raise element.failure(f"has the option {labels[found[0]]!r}, but it is disabled.")
        if found:
            return found[0]
    if len(labels) <= _MAX_OPTIONS_TOLD:
        raise element.failure(f"has no option {wanted!r}. It has: {_listed(labels)}.")
    near = [label for label in labels if text.casefold() in label.casefold()][:5]
    near += difflib.get_close_matches(text[:100], labels, 5, cutoff=0.2)
    raise element.failure(
        f"has no option {wanted!r}. The nearest of its {len(labels)} are: {_listed(near)}. "
        "Use find to search them."
    )


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, dict.fromkeys(labels[:_MAX_OPTIONS_TOLD]))) or "none"


async def _upload(element: Element, values: Sequence[str], hands: Hands) -> None:
    from playwright.async_api import TimeoutError as NoChooser

    files = [upload_of(value, hands.ctx) for value in values if value]
    await element.require()
    if element.facts.type == "file":
        return await element.handle.set_input_files(files)
    with suppress(NoChooser):
        async with hands.window.page.expect_file_chooser(timeout=MOMENT_S * 1000) as opened:
            await element.click()
        hands.window.notes.clear()  # the model need not be told that a file is asked for
        return await (await opened.value).set_files(files)
    raise element.failure("was clicked, and did not ask for a file.")
