"""The tabs of one lane, what happens in them unasked, and waiting for them to come to rest."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from .addresses import Addresses
from .chromium import Chromium
from .guard import Guard
from .reading import Reader, Reading, call, frames_of
from .traffic import Traffic
from .view import View

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Download, Page, WebSocket

MAX_TABS = 8
MOMENT_S = 2.0

_SETTLE_S = 3.0
_POLL_S = 0.025
_MAX_NOTES = 6
_ASKS_FOR_A_FILE = "That asks for a file. To give one, use fill on it, with an artifact's id."


class Window:
    def __init__(
        self,
        new_page: Callable[[], Awaitable["Page"]],
        chromium: Chromium,
        addresses: Addresses,
        reader: Reader,
        origins: Sequence[str],
    ) -> None:
        self.chromium, self.origins, self.reader = chromium, origins, reader
        self.tabs: list[Page] = []
        self.traffic = Traffic()
        self.notes: deque[str] = deque(maxlen=_MAX_NOTES)
        self.guard = Guard(addresses, chromium, self._interrupt, self.notes.append)
        self.downloads: deque[Download] = deque()
        self.dialog_answer: bool | str = False
        self.dismissed_dialog = False
        self.clipboard = ""
        self.is_settled = True
        self.is_reopened = False
        """Whether the tab was reopened after a restart, and no tool has been called since."""
        self.view: View | None = None
        self.viewer: str | None = None
        """The agent that `view` is for, or `None` if it is for whichever comes next."""
        self._new_page = new_page
        self._recent: list[Page] = []
        self._sockets: dict[WebSocket, Page] = {}
        self._waits: set[anyio.CancelScope] = set()

    @property
    def page(self) -> "Page":
        """The tab in front. When it closes, the one that was in front before takes its place."""
        return self._recent[-1]

    @property
    def has_sockets(self) -> bool:
        return self.page in self._sockets.values()

    async def open_tab(self) -> None:
        self.adopt(await self._new_page())

    def adopt(self, page: "Page") -> None:
        self.tabs.append(page)
        self._recent.append(page)
        page.on("popup", self._popup)
        page.on("close", self._closed)
        page.on("dialog", self._answer)
        page.on("download", self._download)
        page.on("websocket", lambda socket: self._socket(socket, page))
        page.on("filechooser", lambda _: self.notes.append(_ASKS_FOR_A_FILE))

    def switch_to(self, page: "Page") -> None:
        self._recent.remove(page)
        self._recent.append(page)

    async def close(self) -> None:
        await self.guard.drop()
        for page in list(self.tabs):
            await page.close()

    async def read(self, redact: Callable[[str], str], wanted: str = "") -> Reading:
        """Read the page and arm the guard, so that no control is shown before it is guarded."""
        from playwright.async_api import Error

        for attempts_left in (2, 1, 0):
            if not self.tabs:
                await self.open_tab()
            try:
                reading = await self.reader.read(page := self.page, redact, wanted)
                break
            except Error:  # it has moved on, or has closed itself as a sign-in popup does
                if not attempts_left:
                    raise
                await anyio.sleep(10 * _POLL_S)
        await self.guard.arm(page, reading)
        return reading

    @contextmanager
    def until_a_commit_is_held(self) -> Iterator[None]:
        """Leave the block as soon as a commit is held, since the tab then answers nothing."""
        with anyio.CancelScope() as scope:
            self._waits.add(scope)
            try:
                yield
            finally:
                self._waits.discard(scope)

    async def settle(self, timeout: float) -> bool:
        """Wait up to `timeout` for a page to arrive, and a few seconds more for it to be at rest.

        False if it is still busy by then.
        """
        now = anyio.current_time
        deadline = now() + timeout
        patience, silent_since = now() + min(_SETTLE_S, timeout), now()
        while self.tabs and now() < patience:
            if self.traffic.awaits_a_page:
                if now() > deadline:
                    raise TimeoutError
                patience = now() + min(_SETTLE_S, timeout)
            if self.traffic.loading:
                silent_since = now()
            elif not (await self._is_busy(now() - silent_since) or self.traffic.loading):
                return True
            await anyio.sleep(_POLL_S)
        return not self.tabs

    async def recover(self) -> str:
        """Make a tab that has not answered fit for the next action, and say what that took."""
        from playwright.async_api import Error

        if not self.tabs:
            return ""
        page, was_loading = self.page, self.traffic.awaits_a_page
        with anyio.move_on_after(MOMENT_S), suppress(Error):
            await (await page.context.new_cdp_session(page)).send("Page.stopLoading")
            await page.evaluate("0")
            return "The site did not answer in time, and loading was stopped." * was_loading
        with anyio.move_on_after(MOMENT_S):
            await page.close()
        return "The tab was frozen, and has been closed."

    async def _is_busy(self, silent_for: float) -> bool:
        from playwright.async_api import Error

        for frame in frames_of(self.page) if self.tabs else ():
            try:
                if await call(frame, "isBusy", silent_for * 1000):
                    return True
            except Error:  # it is between two pages
                if not frame.parent_frame:
                    return True
        return False

    def _interrupt(self) -> None:
        for scope in self._waits:
            scope.cancel()

    async def _popup(self, page: "Page") -> None:
        if len(self.tabs) < MAX_TABS:
            self.adopt(page)
        else:
            self.notes.append(f"A new tab was refused, since {MAX_TABS} are open. Close one.")
            await page.close()

    def _closed(self, page: "Page") -> None:
        self.tabs.remove(page)
        self._recent.remove(page)
        self._sockets = {socket: p for socket, p in self._sockets.items() if p is not page}

    def _socket(self, socket: "WebSocket", page: "Page") -> None:
        self._sockets[socket] = page
        socket.on("close", self._socket_closed)

    def _socket_closed(self, socket: "WebSocket") -> None:
        self._sockets.pop(socket, None)

    async def _download(self, download: "Download") -> None:
        if len(self.downloads) < _MAX_NOTES:
            self.downloads.append(download)
        else:
            self.notes.append("A download was refused, since there are too many at once.")
            await download.cancel()

    async def _answer(self, dialog: "Dialog") -> None:
        from playwright.async_api import Error

        answer = self.dialog_answer
        accept = answer is not False or dialog.type in ("alert", "beforeunload")
        remedy = 'confirm="your answer"' if dialog.type == "prompt" else "confirm"
        how = "accepted" if accept else f"dismissed. To accept it, click with {remedy}"
        self.notes.append(f"A dialog said {dialog.message!r}, and was {how}.")
        self.dismissed_dialog |= not accept
        text = answer if isinstance(answer, str) else dialog.default_value
        with suppress(Error):
            await (dialog.accept(text) if accept else dialog.dismiss())
