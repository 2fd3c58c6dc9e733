"""Tools that drive a real browser by its accessibility tree. They know nothing of any site."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias
from urllib.parse import urljoin

import anyio
from msgspec import Meta

from weir.bus import Context, Resource, Secret
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from .._limits import require_positive
from .._tools.convert import tool
from .._tools.results import ToolFailed
from .._tools.toolbox import Listed, Listing, ToolSource
from ._chromium import Tabs, launch, origin_of

if TYPE_CHECKING:
    from playwright.async_api import Locator, Page

Ref: TypeAlias = Annotated[str, Meta(pattern=r"^(f\d{1,4})?e\d{1,7}$", description="Such as e12.")]
Action: TypeAlias = Callable[["Page"], Awaitable[object]]

_MOMENT_S = 2.0
_ERROR_PAGE = "chrome-error:"
_MAX_SNAPSHOT_CHARS = 2_000_000


class WebBrowser(ToolSource):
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
        require_positive("timeout", timeout, whole=False, of="The browser")
        try:
            self._irreversible = re.compile(irreversible or "(?!)", re.IGNORECASE)
        except re.error as error:
            problem = f"{irreversible!r} is not a regular expression: {error}."
            raise ConfigError(problem, setting="irreversible") from None
        self._origins = origins if callable(origins) else _checked(origins)
        self._logins, self._timeout = logins, timeout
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

    async def _list(self, ctx: Context) -> Listing:
        return Listing([Listed(each) for each in self._tools])

    async def where(self, ctx: Context) -> str:
        """Where this lane's tab stands, as a planner's `locate`."""
        page, title = await self._page(ctx), "it does not answer"
        with anyio.move_on_after(_MOMENT_S), suppress(Exception):
            title = await page.title()
        return ctx.redact(f"The tab is at {clip(ctx.redact(page.url), 300)} ({clip(title, 160)}).")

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

    async def _click(self, ref: Ref, ctx: Context, confirm: bool = False) -> str:
        """Click the element marked [ref=...] in the latest page. `confirm` accepts its dialog."""

        async def click(page: "Page") -> None:
            element, tabs = await _element(page, ref), await ctx.use(self._tabs)
            name, opens_a_tab = await element.evaluate(_ABOUT)
            (tabs.confirming.add if confirm else tabs.confirming.discard)(ctx.lane)

            async def commit(ctx: Context) -> None:
                ctx.describe(f"clicked {name!r} at {page.url}")
                await element.click()

            if self._irreversible.search(name):
                await ctx.step("click", commit, effect="irreversible", input=name)
            else:
                await element.click()
            with anyio.move_on_after(_MOMENT_S):
                while opens_a_tab and tabs.current(ctx.lane) is page:
                    await anyio.sleep(0.02)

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
        page, tabs = await self._page(ctx), await ctx.use(self._tabs)
        from playwright.async_api import Error

        try:
            with anyio.fail_after(3 * self._timeout):  # some calls have no timeout of their own
                try:
                    await action(page)
                    shown = await self._read(tabs.current(ctx.lane))
                except Error:
                    if not page.is_closed():  # as a sign-in popup is, when it has done its work
                        raise
                    shown = await self._read(page := await self._page(ctx))
        except (Error, TimeoutError) as error:
            why = ctx.redact(str(error)).partition("\n")[0] or "The page did not answer."
            raise ToolFailed(
                f"{clip(why, 300)} {await _recover(page, why, tabs)}".strip()
            ) from None
        finally:
            tabs.confirming.discard(ctx.lane)
        heading, _, tree = shown.partition("\n")
        return "\n".join(filter(None, (heading, tabs.dialogs.pop(ctx.lane, ""), tree)))

    async def _read(self, page: "Page") -> str:
        from playwright.async_api import Error

        with suppress(Error):  # a page that never finishes loading can still be read
            await page.wait_for_load_state(timeout=self._timeout * 300)
        if page.url.startswith(_ERROR_PAGE):
            raise Error("The page that this leads to did not load (net::ERR_FAILED).")
        snapshot = await page.locator("body").aria_snapshot(mode="ai", timeout=self._timeout * 1000)
        lean = snapshot[:_MAX_SNAPSHOT_CHARS].replace(" [cursor=pointer]", "")
        lean += "…[cut]" if len(snapshot) > _MAX_SNAPSHOT_CHARS else ""
        return f"{' '.join((await page.title()).split())} | {page.url}\n{lean}"

    async def _page(self, ctx: Context) -> "Page":
        if not (browser := await ctx.use(self._chromium)).is_connected():
            ctx.discard(self._chromium, browser)
            browser = await ctx.use(self._chromium)
        origins = _checked(self._origins(ctx)) if callable(self._origins) else self._origins
        logins = self._logins(ctx) if callable(self._logins) else self._logins
        tabs = await ctx.use(self._tabs)
        page = await tabs.page(ctx.lane, browser, origins, Path(logins) if logins else None)
        page.set_default_timeout(self._timeout * 1000)
        return page


# The ref may be of an icon or a label inside the control.
_ABOUT = """e => {
  const control = e.closest("button, a, input, [role=button]") ?? e;
  const value = ["submit", "button"].includes(control.type) && control.value;
  const names = [control.ariaLabel, control.innerText, value, control.title];
  return [names.filter(Boolean).join(" ").slice(0, 200), control.target === "_blank"];
}"""


async def _recover(page: "Page", why: str, tabs: Tabs) -> str:
    """Leave the tab fit for the next action, and say what the model needs to know."""
    with anyio.move_on_after(_MOMENT_S) as patience, suppress(Exception):
        if "net::ERR_" not in why:
            await page.evaluate("0")
            return ""
        if not page.url.startswith(_ERROR_PAGE):  # it comes a moment after the error
            await page.wait_for_event("framenavigated", timeout=1_000)
        await page.go_back()
    if "net::ERR_" in why:
        return f"Only these origins can be reached: {', '.join(tabs.origins)}."
    if patience.cancelled_caught:
        with anyio.move_on_after(_MOMENT_S):
            await page.close()
        return "The tab was frozen, and has been closed."
    return ""


async def _element(page: "Page", ref: str) -> "Locator":
    element = page.locator(f"aria-ref={ref}")
    if not await element.count():
        raise ToolFailed(f"This page has no [ref={ref}]. Use look, and take a ref from that.")
    return element


def _checked(origins: Sequence[str]) -> list[str]:
    checked = [origin_of(origin) for origin in origins if not re.search(r"[*,;\s]", origin)]
    if isinstance(origins, str) or not origins or len(list(filter(None, checked))) < len(origins):
        raise ConfigError(
            f"{origins!r} is not a list of origins. Spell out each, as in ['https://example.com'].",
            setting="origins",
        )
    return [origin for origin in checked if origin]
