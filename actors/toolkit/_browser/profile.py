"""One session's part of the browser: its cookies, its origins, and a window for each lane."""

import secrets
import socket
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import anyio

from .addresses import Addresses
from .chromium import Chromium
from .commits import Rule
from .logins import load_logins, save_logins
from .origins import origin_of
from .reading import Reader, page_script
from .trail import Trail
from .window import Window

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Request, Response, Route

MAX_WINDOWS = 16


class Profile:
    def __init__(self, rules: Sequence[Rule], line_chars: int) -> None:
        self.id = ""
        """Changes whenever the browser starts afresh, which loses the cookies that were not saved.
        """
        self.logins: Path | None = None
        self.trails: WeakKeyDictionary[Window, Trail] = WeakKeyDictionary()
        self._addresses, self._line_chars = Addresses(rules), line_chars
        self._origins: Sequence[str] = ()
        self._context: BrowserContext | None = None
        self._windows: OrderedDict[str, Window] = OrderedDict()
        self._saved_logins: Any = None
        self._left_at: dict[str, tuple[str, int]] = {}
        self._opening = anyio.Lock()
        self._dead_end = socket.socket()

    async def window(
        self,
        lane: str,
        chromium: Chromium,
        origins: Sequence[str],
        logins: Path | None,
        timeout: float,
    ) -> Window:
        async with self._opening:
            if self._context is None or self._context.browser is not chromium.browser:
                self._left_at, self._origins, self.logins = self.save_state(), origins, logins
                self._windows.clear()
                self._context, self.id = await self._new_context(chromium), secrets.token_hex(8)
                self._context.set_default_timeout(timeout * 1000)
            url = ""
            if lane not in self._windows:
                url, next_ref = self._left_at.pop(lane, ("", 1))
                reader = Reader(next_ref, self._line_chars)
                self._windows[lane] = Window(
                    self._context.new_page, chromium, self._addresses, reader, self._origins
                )
            self._windows.move_to_end(lane)
            self.trails.setdefault(window := self._windows[lane], Trail())
            if not window.tabs:
                await window.open_tab()
            if len(self._windows) > MAX_WINDOWS:
                await self._windows.popitem(last=False)[1].close()
            await self._reopen(window, url)
            return window

    async def has_cookies(self) -> bool:
        return bool(self._context and await self._context.cookies())

    async def save_logins(self) -> None:
        if self.logins and self._context:
            before, now = self._saved_logins, await self._context.storage_state()
            if now != before:
                await anyio.to_thread.run_sync(save_logins, self.logins, before, now)
                self._saved_logins = now

    def save_state(self) -> dict[str, tuple[str, int]]:
        """Each lane's address and next ref. An address that commits must not be opened again."""
        places = dict(self._left_at)
        for lane, window in self._windows.items():
            url = window.page.url if window.tabs else ""
            commits = self._addresses.rule_for("GET", url)
            places[lane] = ("" if commits else url, window.reader.next_ref)
        return places

    def restore_state(self, saved: dict[str, tuple[str, int] | str]) -> None:
        """A tab that is still open stays as it is, with whatever has been typed into it."""
        closed = {lane: place for lane, place in saved.items() if lane not in self._windows}
        # Release 0.1.0 saved only addresses. Refs then start at a high number, so that none repeats
        # one that it gave.
        self._left_at = {k: (p, 100_000) if isinstance(p, str) else p for k, p in closed.items()}

    async def __aenter__(self) -> "Profile":
        # This port never listens, so as a proxy it refuses every connection.
        self._dead_end.bind(("127.0.0.1", 0))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        context = self._context
        with self._dead_end:
            if context and context.browser and context.browser.is_connected():
                try:
                    for window in self._windows.values():
                        await window.guard.drop()
                    await self.save_logins()
                finally:
                    await context.close()

    async def _reopen(self, window: Window, url: str) -> None:
        from playwright.async_api import Error

        if origin_of(url) in self._origins:
            window.is_reopened = True
            # If it fails, the next tool call tells the model what is wrong.
            with suppress(Error), window.until_a_commit_is_held():
                await window.page.goto(url)

    async def _new_context(self, chromium: Chromium) -> "BrowserContext":
        # Playwright's routes miss redirects and sockets. So all traffic goes to a proxy that
        # refuses it, and only the allowed origins bypass that.
        direct = [*self._origins, *(origin.replace("http", "ws", 1) for origin in self._origins)]
        proxy: Any = {
            "server": f"http://127.0.0.1:{self._dead_end.getsockname()[1]}",
            "bypass": ",".join(["<-loopback>", *direct]),
        }
        if self.logins:
            self._saved_logins = await anyio.to_thread.run_sync(load_logins, self.logins)
        guarded = bool(self._addresses.rules)
        context = await chromium.browser.new_context(
            proxy=proxy,
            storage_state=self._saved_logins,
            service_workers="block" if guarded else "allow",  # their requests would pass the guard
        )
        await context.add_init_script(page_script())
        context.on("request", self._began)
        context.on("response", self._answered)
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._ended)
        if guarded:
            await context.route("**/*", self._judge)
        return context

    def _window_of(self, request: "Request") -> tuple[Window | None, bool]:
        """The request's window, and whether the request loads a tab's main page.

        A request from a new tab is put down to the window that acted last.
        """
        from playwright.async_api import Error

        latest = next(reversed(self._windows.values()), None)
        try:
            frame = request.frame
        except Error:
            return latest, request.is_navigation_request()
        window = next((w for w in self._windows.values() if frame.page in w.tabs), latest)
        return window, request.is_navigation_request() and not frame.parent_frame

    def _began(self, request: "Request") -> None:
        window, is_page = self._window_of(request)
        if window:
            window.traffic.began(request, is_page)

    def _answered(self, response: "Response") -> None:
        for window in self._windows.values():
            window.traffic.answered(response)

    def _ended(self, request: "Request") -> None:
        for window in self._windows.values():
            window.traffic.ended(request)

    async def _judge(self, route: "Route") -> None:
        from playwright.async_api import Error

        window, _ = self._window_of(route.request)
        with suppress(Error):  # its tab has closed meanwhile
            if origin_of(route.request.url) not in self._origins:
                await route.continue_()  # to the proxy that refuses it
            else:
                await (window.guard.judge(route) if window else route.abort())
