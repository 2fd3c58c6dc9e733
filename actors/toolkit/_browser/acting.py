"""Doing gestures one after another, each to its end, until one fails or a commit is stopped."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from ..._tools.results import ToolFailed
from .files import store_download
from .gestures import Await, Gesture
from .hands import Hands
from .origins import origin_of
from .reading import element_from, is_error_page
from .window import MOMENT_S

if TYPE_CHECKING:
    from playwright.async_api import Frame

# Playwright raises these for a navigation that did not replace the page, or for one whose failure
# `_leave_error_page` reports in better words.
_NOT_FAILURES = ("Download is starting", "net::ERR_", "has been closed", "interrupted by another")


async def perform(gesture: Gesture, hands: Hands) -> None:
    """Do one gesture, and wait for the page to settle. It ends early if a commit is stopped."""
    window = hands.window
    if not isinstance(gesture, Await):
        window.traffic.begin_action()
        window.guard.begin_action()
    window.dialog_answer, window.dismissed_dialog = gesture.confirm, False
    await follow(partial(gesture.do, hands), hands)


async def follow(start: Callable[[], Awaitable[object]] | None, hands: Hands) -> None:
    """Call `start`, if given, then wait for the page to settle and store any downloads."""
    from playwright.async_api import Error

    window, guard = hands.window, hands.window.guard
    if guard.stopped:
        return
    with window.until_a_commit_is_held():
        async with answering(hands):
            try:
                if start:
                    await start()
            except Error as error:
                if not any(words in error.message for words in _NOT_FAILURES):
                    raise
            window.is_settled = await window.settle(hands.timeout)
            if window.tabs and (frame := await guard.collect(window.page, window.has_sockets)):
                await press_stopped_control(frame)
                window.is_settled = await window.settle(hands.timeout)
            await _leave_error_page(hands)
    while window.downloads:
        download, folder = window.downloads.popleft(), window.chromium.downloads
        window.notes.append(await store_download(download, folder, hands.timeout, hands.ctx))


async def press_stopped_control(frame: "Frame") -> None:
    if pressed := await element_from(frame, "release"):
        if await pressed.is_visible():
            await pressed.click(no_wait_after=True, timeout=MOMENT_S * 1000)
        else:  # it is hidden, so the click that was stopped came from a script
            await pressed.dispatch_event("click")


@asynccontextmanager
async def answering(hands: Hands) -> AsyncIterator[None]:
    """Bound the wait for a page, and turn Playwright's errors into failures for the model."""
    from playwright.async_api import Error
    from playwright.async_api import TimeoutError as TimedOut

    try:
        # Some of Playwright's calls have no timeout of their own.
        with anyio.fail_after(2 * hands.timeout + MOMENT_S):
            yield
    except (TimeoutError, TimedOut):
        why = await hands.window.recover() or f"The page did not answer in {hands.timeout:g} s."
        raise ToolFailed(why) from None
    except Error as error:
        raise ToolFailed(hands.ctx.redact(error.message).partition("\n")[0]) from None


async def _leave_error_page(hands: Hands) -> None:
    from playwright.async_api import Error

    window = hands.window
    if not ((failed := window.traffic.failed_page) and window.tabs):
        return
    with anyio.move_on_after(MOMENT_S), suppress(Error):
        while not is_error_page(window.page.url):  # it comes a moment after the error
            await anyio.sleep(0.02)
        if await window.page.opener() and await window.page.evaluate("history.length") == 1:
            await window.page.close()
        else:
            await window.page.go_back()
    failed.reported = True
    raise ToolFailed(_why_not_loaded(failed.url, failed.failure, window.origins))


def _why_not_loaded(url: str, failure: str, origins: Sequence[str]) -> str:
    if origin_of(url) not in origins:
        return f"That leads to {url}. Only these origins can be reached: {', '.join(origins)}."
    if "BLOCKED_BY_CLIENT" in failure:
        return f"A redirect to {url} was stopped, since that request commits. Make it directly."
    return f"{url} did not load ({failure})."
