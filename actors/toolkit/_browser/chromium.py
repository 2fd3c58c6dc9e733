"""Chromium under Playwright: one process for the bus, with a place where requests can wait."""

import secrets
import shutil
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import anyio

from weir.bus.errors import ConfigError, MissingExtra
from weir.bus.lowlevel import clip

if TYPE_CHECKING:
    from playwright.async_api import Browser, CDPSession

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_SWITCHES = [
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--blink-settings=lazyLoadEnabled=false",  # a frame far down the page has to be readable too
]
_NOWHERE = "held.invalid"
_ARRIVAL_S = 5.0


@dataclass
class Hold:
    """A request for `url` that is paused, and meanwhile addressed to `detour`.

    Chromium resumes paused requests when its driver dies. The host in `detour` does not exist, so
    even then the request cannot reach the site.
    """

    url: str
    detour: str
    paused: dict[str, Any] = field(default_factory=dict)
    arrived: anyio.Event = field(default_factory=anyio.Event)


class Chromium:
    """The running browser, and the requests that are held in it.

    `commits(method, url)` is true of a request that may leave only after it has been held and
    released.
    """

    def __init__(
        self, browser: "Browser", downloads: Path, commits: Callable[[str, str], bool] | None
    ) -> None:
        self.browser, self.downloads, self._commits = browser, downloads, commits
        self._devtools: CDPSession
        self._holds: dict[str, Hold] = {}
        self._released: deque[str] = deque(maxlen=1_000)

    async def intercept(self) -> None:
        """Intercept requests after Playwright's routes, which miss some, such as redirects."""
        self._devtools = await self.browser.new_browser_cdp_session()
        self._devtools.on("Fetch.requestPaused", self._paused)
        pattern = "*" if self._commits else f"*://{_NOWHERE}/*"
        await self._devtools.send("Fetch.enable", {"patterns": [{"urlPattern": pattern}]})

    def hold(self, url: str) -> Hold:
        hold = Hold(url, f"{url.partition(':')[0]}://{_NOWHERE}/{secrets.token_hex(8)}")
        self._holds[hold.detour] = hold
        return hold

    async def release(self, hold: Hold) -> bool:
        """Send a held request. False if the page has abandoned it, and nothing was sent."""
        with anyio.move_on_after(_ARRIVAL_S):
            await hold.arrived.wait()
        if not (self._holds.pop(hold.detour, None) and hold.paused):
            return False
        self._released.append(hold.paused.get("networkId", ""))
        refusal = await self._answer("continueRequest", hold.paused, url=hold.url)
        # After any other error, the request may have been sent.
        return "Invalid InterceptionId" not in refusal

    async def drop(self, hold: Hold) -> None:
        """Discard a held request. It is aborted, since a failed one would replace the page."""
        if self._holds.pop(hold.detour, None) and hold.paused:
            await self._answer("failRequest", hold.paused, errorReason="Aborted")

    async def _paused(self, event: dict[str, Any]) -> None:
        method, url = event["request"]["method"], event["request"]["url"]
        unapproved = event.get("networkId") not in self._released
        if hold := self._holds.get(url):
            hold.paused = event
            hold.arrived.set()
        elif url.split("/")[2:3] == [_NOWHERE]:
            await self._answer("failRequest", event, errorReason="Aborted")
        elif unapproved and self._commits and self._commits(method, url):
            await self._answer("failRequest", event, errorReason="BlockedByClient")
        else:
            await self._answer("continueRequest", event)

    async def _answer(self, command: str, paused: dict[str, Any], **options: str) -> str:
        """Returns why Chromium did not take the command, if it did not."""
        from playwright.async_api import Error

        try:
            await self._devtools.send(
                f"Fetch.{command}", {"requestId": paused["requestId"], **options}
            )
        except Error as error:
            return error.message
        return ""


@asynccontextmanager
async def launch(
    executable: str | None, headless: bool, commits: Callable[[str, str], bool] | None
) -> AsyncIterator[Chromium]:
    try:
        api = await anyio.to_thread.run_sync(import_module, "playwright.async_api")
    except ImportError as error:
        raise MissingExtra("browser", error) from None
    program = executable or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    with TemporaryDirectory(prefix="weir-downloads-", ignore_cleanup_errors=True) as downloads:
        async with api.async_playwright() as playwright:
            try:
                browser = await playwright.chromium.launch(
                    executable_path=program,
                    headless=headless,
                    downloads_path=downloads,
                    handle_sigint=False,  # the host decides what Ctrl-C means
                    args=_SWITCHES,
                )
            except api.Error as error:
                why = clip(error.message.partition("\n")[0], 200)
                raise ConfigError(
                    f"Chromium did not start ({why}). Put it on PATH, or run: "
                    f"{sys.executable} -m playwright install chromium"
                ) from None
            try:
                chromium = Chromium(browser, Path(downloads), commits)
                await chromium.intercept()
                yield chromium
            finally:
                await browser.close()
