"""Chromium under Playwright: one process for the bus, and a context for each session."""

import shutil
import socket
import sys
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio

from weir.bus.errors import ConfigError, MissingExtra
from weir.bus.lowlevel import clip

from ._logins import load_logins, save_logins

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, Dialog, Page

MAX_TABS = 16
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


def origin_of(url: str) -> str | None:
    """With the port spelt out. `None` for anything but a web address."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and "\\" not in parts.netloc:
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            return (
                f"{parts.scheme}://{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
            )
    return None


@asynccontextmanager
async def launch(executable: str | None, headless: bool) -> AsyncIterator["Browser"]:
    try:
        api = await anyio.to_thread.run_sync(import_module, "playwright.async_api")
    except ImportError as error:
        raise MissingExtra("browser", error) from None
    program = executable or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    async with api.async_playwright() as playwright:
        try:
            browser = await playwright.chromium.launch(
                executable_path=program,
                headless=headless,
                handle_sigint=False,  # the host decides what Ctrl-C means
                args=["--force-webrtc-ip-handling-policy=disable_non_proxied_udp"],
            )
        except api.Error as error:
            why = clip(error.message.partition("\n")[0], 200)
            raise ConfigError(
                f"Chromium did not start ({why}). Put it on PATH, or run: "
                f"{sys.executable} -m playwright install chromium"
            ) from None
        try:
            yield browser
        finally:
            await browser.close()


class Tabs:
    """A session's cookies, and a tab for each of its lanes."""

    def __init__(self) -> None:
        self.origins: Sequence[str] = ()
        self._context: BrowserContext | None = None
        self._logins: Path | None = None
        self._pages: OrderedDict[str, Page] = OrderedDict()
        self._loaded: Any = None
        self.confirming: set[str] = set()
        self.dialogs: dict[str, str] = {}
        self._left_at: dict[str, str] = {}
        self._opening = anyio.Lock()
        self._dead_end = socket.socket()

    async def page(
        self, lane: str, browser: "Browser", origins: Sequence[str], logins: Path | None
    ) -> "Page":
        async with self._opening:
            if self._context is None or self._context.browser is not browser:
                self.origins, self._logins = origins, logins
                self._context = await self._new_context(browser)
                self._pages.clear()
            if lane not in self._pages or self._pages[lane].is_closed():
                self._adopt(lane, await self._context.new_page())
                await self._go_back(lane)
            self._pages.move_to_end(lane)
            while len(self._pages) > MAX_TABS:
                self._pages.popitem(last=False)
            unused = [page for page in self._context.pages if page not in self._pages.values()]
            for page in unused[:-MAX_TABS]:  # the latest may have a popup that will come back
                await page.close()
            return self._pages[lane]

    def current(self, lane: str) -> "Page":
        return self._pages[lane]

    def save_state(self) -> dict[str, str]:
        return self._left_at | {lane: page.url for lane, page in self._pages.items()}

    def restore_state(self, saved: dict[str, str]) -> None:
        """A tab that is still open stays as it is, with whatever has been typed into it."""
        self._left_at = {lane: url for lane, url in saved.items() if lane not in self._pages}

    async def __aenter__(self) -> "Tabs":
        self._dead_end.bind(("127.0.0.1", 0))  # held, and never listening
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        context = self._context
        with self._dead_end:
            if context and context.browser and context.browser.is_connected():
                try:
                    if self._logins:
                        states = (self._loaded, await context.storage_state())
                        await anyio.to_thread.run_sync(save_logins, self._logins, *states)
                finally:
                    await context.close()

    async def _go_back(self, lane: str) -> None:
        from playwright.async_api import Error

        if origin_of(url := self._left_at.pop(lane, "")) in self.origins:
            with suppress(Error):  # the next tool call tells the model what is wrong
                await self._pages[lane].goto(url)

    def _adopt(self, lane: str, page: "Page", opener: "Page | None" = None) -> None:
        """A new tab takes its opener's lane along, and gives it back when it closes."""

        def give_back(_: object) -> None:
            if opener and self._pages.get(lane) is page:
                self._pages[lane] = opener

        async def answer(dialog: "Dialog") -> None:
            accept = lane in self.confirming or dialog.type in ("alert", "beforeunload")
            how = "accepted" if accept else "dismissed. To accept it, click with confirm"
            self.dialogs[lane] = f"A dialog said {clip(dialog.message, 300)!r}, and was {how}."
            await (dialog.accept() if accept else dialog.dismiss())

        self._pages[lane] = page
        page.on("popup", lambda popup: self._adopt(lane, popup, page))
        page.on("close", give_back)
        page.on("dialog", answer)

    async def _new_context(self, browser: "Browser") -> "BrowserContext":
        # Playwright's routes miss redirects and sockets. So all traffic goes to a proxy that
        # refuses it, and only the allowed origins bypass that.
        direct = [*self.origins, *(origin.replace("http", "ws", 1) for origin in self.origins)]
        proxy: Any = {
            "server": f"http://127.0.0.1:{self._dead_end.getsockname()[1]}",
            "bypass": ",".join(["<-loopback>", *direct]),
        }
        if self._logins:
            self._loaded = await anyio.to_thread.run_sync(load_logins, self._logins)
        return await browser.new_context(
            proxy=proxy, storage_state=self._loaded, accept_downloads=False
        )
