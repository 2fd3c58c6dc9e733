"""Letting a stopped commit go, and telling from the site's answers whether it took effect."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from ..._tools.results import ToolFailed
from .acting import answering, follow, press_stopped_control
from .commits import NotCommitted, path_of
from .gestures import Hands
from .guard import Permit, Stopped
from .reading import call

if TYPE_CHECKING:
    from playwright.async_api import Request

_UNSURE = "It may or may not have taken effect. Do not try it again until that is known."


async def send(stopped: Stopped, hands: Hands) -> bool:
    """False if it is no longer there to be sent.

    Raises `NotCommitted` if the site refused it. Any other error leaves it in doubt.
    """
    guard, trouble = hands.window.guard, ""
    permit = Permit(stopped.rule, several=bool(stopped.submission.control))
    guard.stopped, guard.permit = None, permit
    try:
        try:
            if not await _let_go(stopped, permit, hands):
                return False
        except ToolFailed as error:
            trouble = str(error)
        statuses = [0]
        with anyio.move_on_after(hands.timeout):
            statuses = [await _status(request) for request in permit.sent]
        try:
            await follow(None, hands)
        except ToolFailed as error:
            trouble = str(error)
    finally:
        guard.permit = None
    _judge(statuses, trouble, hands)
    if stopped.rule.policy.reconcile and statuses == [200] and await _came_back(stopped, hands):
        raise ToolFailed("The site showed the same form again. Look for what it says is wrong.")
    return True


async def _let_go(stopped: Stopped, permit: Permit, hands: Hands) -> bool:
    from playwright.async_api import Error

    if stopped.hold and stopped.request:
        permit.use(stopped.rule, stopped.request.method, stopped.hold.url)
        permit.sent.append(stopped.request)
        return await hands.window.chromium.release(stopped.hold)
    still_there: object = False
    with anyio.move_on_after(hands.timeout), suppress(Error):
        still_there = stopped.frame and await call(stopped.frame, "isHolding")
    if stopped.frame and still_there:
        hands.window.traffic.begin_action()
        await follow(partial(press_stopped_control, stopped.frame), hands)
    return bool(still_there)


async def _status(request: "Request") -> int:
    """Zero if no answer came. A 307 or a 308 only asks for the same request at another address."""
    from playwright.async_api import Error

    with suppress(Error):
        if response := await request.response():
            if response.status not in (307, 308):
                return response.status
            while not request.redirected_to and not request.failure:
                await anyio.sleep(0.02)
            return await _status(request.redirected_to) if request.redirected_to else 0
    return 0


def _judge(statuses: list[int], trouble: str, hands: Hands) -> None:
    if 0 in statuses:
        raise ToolFailed(f"The site did not answer. {_UNSURE}")
    if failed := [status for status in statuses if status >= 500]:
        raise ToolFailed(f"The site answered {failed[0]}. {_UNSURE}")
    if statuses and min(statuses) >= 400:
        raise NotCommitted(f"The site refused it, with the status {statuses[0]}. Look for why.")
    if not statuses and hands.window.dismissed_dialog:
        raise NotCommitted("Nothing was sent.")
    if not statuses and trouble:
        raise ToolFailed(f"{trouble} {_UNSURE}")
    if trouble:
        hands.window.notes.append(trouble)


async def _came_back(stopped: Stopped, hands: Hands) -> bool:
    """That is how a form usually shows its errors, so the user's `reconcile` has to say."""
    request, window = stopped.request, hands.window
    if not (stopped.hold and request and request.is_navigation_request()) or window.guard.stopped:
        return False
    async with answering(hands):
        controls = (await window.read(hands.ctx.redact)).controls.values()
    return any(c.posts and path_of(c.posts) == path_of(stopped.hold.url) for c in controls)
