"""Letting a stopped commit go, and telling from the site's answers whether it took effect."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from ..._tools.results import ToolFailed
from .acting import answering, follow, press_stopped_control
from .addresses import SAFE_METHODS
from .chromium import Hold
from .commits import NotCommitted, path_of
from .guard import Press, Stopped
from .hands import Hands
from .reading import call
from .submissions import text_of_page

if TYPE_CHECKING:
    from playwright.async_api import Frame, Request

_UNSURE = "It may or may not have taken effect. Do not try it again until that is known."


async def send(hands: Hands) -> bool:
    """Let the first stopped commit go. False if it is no longer there to be sent.

    Raises `NotCommitted` if it is certain to have had no effect. Any other error leaves doubt.
    """
    stopped = hands.window.guard.take()
    if stopped.hold and stopped.request:
        return await _release(stopped, stopped.hold, stopped.request, hands)
    assert stopped.frame
    return await _press(stopped, stopped.frame, hands)


async def _release(stopped: Stopped, hold: Hold, request: "Request", hands: Hands) -> bool:
    """Send a held request, and judge the commit by the site's answer to it."""
    if not await hands.window.chromium.release(hold):
        return False
    [status] = await _statuses([request], hands)
    _require_success(status, refusal_is_sure=True)
    reloaded = status == 200 and request.is_navigation_request()
    if reloaded and stopped.rule.policy.reconcile and await _has_form_for(hold.url, hands):
        # That is how a form usually shows its errors, so the user's `reconcile` has to say.
        raise ToolFailed("The site showed the same form again. Look for what it says is wrong.")
    return True


async def _press(stopped: Stopped, frame: "Frame", hands: Hands) -> bool:
    """Press a stopped control. Any request that follows may be the commit, so all are judged."""
    window, trouble = hands.window, ""
    if not await _is_as_it_was(stopped, frame, hands):
        return False
    window.traffic.begin_action()
    has_sockets, window.guard.press = window.has_sockets, (press := Press(stopped.rule))
    try:
        await follow(partial(press_stopped_control, frame), hands)
    except ToolFailed as error:
        trouble = str(error)
    finally:
        window.guard.press = None
    statuses = await _statuses(press.requests, hands)
    all_refused = not has_sockets and all(400 <= status < 500 for status in statuses)
    for request, status in zip(press.requests, statuses, strict=True):
        if all_refused or request.method not in SAFE_METHODS or request.is_navigation_request():
            _require_success(status, refusal_is_sure=all_refused)
    if trouble and not statuses:
        raise ToolFailed(f"{trouble} {_UNSURE}")
    if not (statuses or has_sockets) and (window.dismissed_dialog or stopped.rule.has_terms):
        raise NotCommitted("It was pressed, and nothing was sent to the site. Look for why.")
    window.notes.extend([trouble] * bool(trouble))
    return True


async def _is_as_it_was(stopped: Stopped, frame: "Frame", hands: Hands) -> bool:
    """Whether the stopped control is still on its page, and can be pressed.

    No request could be shown for such a commit, so what a person approved was the page. If that has
    changed since, this raises `NotCommitted`.
    """
    from playwright.async_api import Error

    shown, change = stopped.submission, None
    with anyio.move_on_after(hands.timeout), suppress(Error):
        if await call(frame, "isHolding"):
            page = text_of_page(await hands.window.read(hands.ctx.redact))
            change = replace(shown, page=page).difference_from(shown)
    if change and stopped.rule.policy.approval:
        raise NotCommitted(
            f"Nothing was sent, because {change}. Look, and commit again if it is right."
        )
    return change is not None


async def _statuses(requests: Sequence["Request"], hands: Hands) -> list[int]:
    """Each request's HTTP status, or 0 if it got no answer. Then wait for the page to settle."""
    statuses = [0] * len(requests)
    with anyio.move_on_after(hands.timeout):
        for index, request in enumerate(requests):
            statuses[index] = await _status(request)
    if 0 in statuses and hands.window.traffic.awaits_a_page and not hands.window.guard.stopped:
        await hands.window.recover()
    try:
        await follow(None, hands)
    except ToolFailed as error:
        hands.window.notes.append(str(error))
    return statuses


async def _status(request: "Request") -> int:
    """The request's status, after any 307 or 308, which only repeats it at another address."""
    from playwright.async_api import Error

    with suppress(Error):
        if response := await request.response():
            if response.status not in (307, 308):
                return response.status
            while not request.redirected_to and not request.failure:
                await anyio.sleep(0.02)
            return await _status(request.redirected_to) if request.redirected_to else 0
    return 0


def _require_success(status: int, *, refusal_is_sure: bool) -> None:
    if not status:
        raise ToolFailed(f"The site did not answer. {_UNSURE}")
    if 400 <= status < 500 and refusal_is_sure:
        raise NotCommitted(f"The site refused it, with the status {status}. Look for why.")
    if status >= 400:
        raise ToolFailed(f"The site answered {status}. {_UNSURE}")


async def _has_form_for(url: str, hands: Hands) -> bool:
    if hands.window.guard.stopped:
        return False
    async with answering(hands):
        controls = (await hands.window.read(hands.ctx.redact)).controls.values()
    return any(control.posts and path_of(control.posts) == path_of(url) for control in controls)
