"""Tools that drive a real browser by its accessibility tree. They know nothing of any site."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias
from urllib.parse import urljoin

from msgspec import Meta

from weir.bus import ConfigError, Context, Resource, Secret, clip

from .._limits import require_positive
from .._toolbox import Toolset
from .._tools import Tool, ToolFailed, tool
from .chromium import Tabs, launch, origin_of

if TYPE_CHECKING:
    from playwright.async_api import Locator, Page

Ref: TypeAlias = Annotated[str, Meta(pattern=r"^(f\d{1,4})?e\d{1,7}$", description="Such as e12.")]
Action: TypeAlias = Callable[["Page"], Awaitable[object]]

_ERROR_PAGE = "chrome-error:"
_MAX_SNAPSHOT_CHARS = 2_000_000


class WebBrowser(Toolset):
    """`open_url`, `click`, `fill`, `fill_secret`, `select`, `press` and `look`, in Chromium.

    Each session has its own cookies, and each lane its own tab. No request reaches an origin
    outside `origins`. `logins` is a file that cookies are loaded from and saved to. Either can be a
    function of the context. Clicking an element whose name matches `irreversible` is recorded as
    an irreversible step. A page over `max_bytes` is cut, and kept whole as an artifact.
    """

    def __init__(
        self,
        origins: Sequence[str] | Callable[[Context], Sequence[str]],
        *,
        logins: str | os.PathLike[str] | Callable[[Context], Path] | None = None,
        irreversible: str | None = None,
        max_bytes: int = 16_000,
        timeout: float = 15.0,
        headless: bool = True,
        executable: str | None = None,
    ) -> None:
        require_positive("The browser's timeout", timeout, whole=False)
        try:
            self._irreversible = re.compile(irreversible or "(?!)", re.IGNORECASE)
        except re.error as error:
            raise ConfigError(f"{irreversible!r} is not a regular expression: {error}.") from None
        self._origins = origins if callable(origins) else _checked(origins)
        self._logins, self._timeout_ms = logins, timeout * 1000
        self._chromium = Resource("Chromium", partial(launch, executable, headless), shared=True)
        self._tabs = Resource("The browser's tabs", Tabs)
        reads = (self._open_url, self._look)
        writes = (self._click, self._fill, self._fill_secret, self._select, self._press)
        self._tools = [
            tool(
                method, name=method.__name__[1:], supersedes="page", spill=True, max_bytes=max_bytes
            )
            for method in (*reads, *writes)
        ]
        self._tools[: len(reads)] = (tool(t, effect="read_only") for t in self._tools[: len(reads)])

    async def tools(self, ctx: Context) -> Sequence[Tool]:
        return self._tools

    async def where(self, ctx: Context) -> str:
        """Where this lane's tab stands, as a planner's `locate`."""
        page = await self._page(ctx)
        return f"The tab is at {clip(page.url, 300)} ({clip(await page.title(), 160)})."

    async def _open_url(self, url: Annotated[str, Meta(max_length=2_000)], ctx: Context) -> str:
        """Open an address, or a path on the current site. Every tool returns the page."""

        async def go(page: "Page") -> None:
            origins = (await ctx.use(self._tabs)).origins
            whole = urljoin(page.url if origin_of(page.url) else origins[0], url)
            if origin_of(whole) not in origins:
                raise ToolFailed(f"Only these origins can be opened: {', '.join(origins)}.")
            await page.goto(whole)

        return await self._do(ctx, go)

    async def _look(self, ctx: Context) -> str:
        """See the current page again, as when it was still loading."""
        return await self._do(ctx, lambda page: page.wait_for_load_state())

    async def _click(self, ref: Ref, ctx: Context) -> str:
        """Click the element marked [ref=...] in the latest page."""

        async def click(page: "Page") -> None:
            element = await _element(page, ref)
            name, opens_a_tab = await element.evaluate(_ABOUT)

            async def commit(ctx: Context) -> None:
                ctx.describe(f"clicked {name!r} at {page.url}")
                await element.click()

            async with page.expect_popup() if opens_a_tab else nullcontext():
                if self._irreversible.search(name):
                    await ctx.step("click", commit, effect="irreversible")
                else:
                    await element.click()

        return await self._do(ctx, click)

    async def _fill(self, ref: Ref, text: str, ctx: Context) -> str:
        """Replace the text of a field."""
        return await self._on(ctx, ref, lambda element: element.fill(text))

    async def _fill_secret(self, ref: Ref, secret: Secret, ctx: Context) -> str:
        """Fill a field with a secret. Give its placeholder, such as <secret:password>."""
        return await self._fill(ref, secret, ctx)

    async def _select(self, ref: Ref, option: str, ctx: Context) -> str:
        """Choose an option of a drop-down list, by its text."""
        return await self._on(ctx, ref, lambda element: element.select_option(option))

    async def _press(self, ref: Ref, key: Annotated[str, Meta(max_length=30)], ctx: Context) -> str:
        """Press a key, such as Enter, in an element."""
        return await self._on(ctx, ref, lambda element: element.press(key))

    async def _on(
        self, ctx: Context, ref: str, act: Callable[["Locator"], Awaitable[object]]
    ) -> str:
        async def action(page: "Page") -> None:
            await act(await _element(page, ref))

        return await self._do(ctx, action)

    async def _do(self, ctx: Context, action: Action) -> str:
        page = await self._page(ctx)
        from playwright.async_api import Error

        tabs = await ctx.use(self._tabs)
        try:
            await action(page)
            with suppress(Error):  # a page that never finishes loading can still be read
                await page.wait_for_load_state(timeout=self._timeout_ms / 3)
            page = tabs.current(ctx.lane)
            if page.url.startswith(_ERROR_PAGE):
                raise Error("The page that this leads to did not load (net::ERR_FAILED).")
            snapshot = await page.locator("body").aria_snapshot(mode="ai")
            title = " ".join((await page.title()).split())
        except Error as error:
            why = clip(ctx.redact(error.message).partition("\n")[0], 300)
            if "net::ERR_" not in why:
                raise ToolFailed(why) from None
            with suppress(Error):  # Chromium's error page comes a moment after the error
                if not page.url.startswith(_ERROR_PAGE):
                    await page.wait_for_event("framenavigated", timeout=1_000)
                await page.go_back()
            allowed = ", ".join(tabs.origins)
            raise ToolFailed(f"{why} Only these origins can be reached: {allowed}.") from None
        lean = snapshot[:_MAX_SNAPSHOT_CHARS].replace(" [cursor=pointer]", "")
        return f"{title} | {page.url}\n{lean}"

    async def _page(self, ctx: Context) -> "Page":
        if not (browser := await ctx.use(self._chromium)).is_connected():
            ctx.discard(self._chromium, browser)
            browser = await ctx.use(self._chromium)
        origins = _checked(self._origins(ctx)) if callable(self._origins) else self._origins
        logins = self._logins(ctx) if callable(self._logins) else self._logins
        tabs = await ctx.use(self._tabs)
        page = await tabs.page(ctx.lane, browser, origins, Path(logins) if logins else None)
        page.set_default_timeout(self._timeout_ms)
        return page


# The ref may be of an icon or a label inside the control.
_ABOUT = """e => {
  const control = e.closest("button, a, input, [role=button]") ?? e;
  const value = ["submit", "button"].includes(control.type) && control.value;
  const names = [control.ariaLabel, control.innerText, value, control.title];
  return [names.filter(Boolean).join(" ").slice(0, 200), control.target === "_blank"];
}"""


async def _element(page: "Page", ref: str) -> "Locator":
    element = page.locator(f"aria-ref={ref}")
    if not await element.count():
        raise ToolFailed(f"This page has no [ref={ref}]. Use look, and take a ref from that.")
    return element


def _checked(origins: Sequence[str]) -> list[str]:
    checked = [origin_of(origin) for origin in origins if not re.search(r"[*,;\s]", origin)]
    if isinstance(origins, str) or not origins or len(list(filter(None, checked))) < len(origins):
        raise ConfigError(
            f"{origins!r} is not a list of origins. Spell out each, as in ['https://example.com']."
        )
    return [origin for origin in checked if origin]
