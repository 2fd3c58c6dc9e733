"""The yardstick: a bare Strands agent with four Playwright tools, which keeps every snapshot."""

import re
import shutil
from contextlib import asynccontextmanager
from urllib.parse import urljoin

from playwright.async_api import async_playwright
from strands import Agent, tool
from strands.tools.executors import SequentialToolExecutor

from tests.sites import ADMIN
from tests.sites.playing import NEW_IN, Page
from tests.sites.tasks import INSTRUCTIONS


class Snapshot(Page):
    """A raw snapshot holds the whole page, so reading one takes no further call."""

    def __init__(self, results):
        super().__init__(results[-1:])

    def fill_login(self, username):
        return [self.fill_form({"Username": username, "Password": ADMIN.password})]

    def addresses_of(self, modules):
        yield from ()
        return [re.search(rf"/url: (\S+)\n.*code.*: {m}\n", self.text)[1] for m in modules]

    def version_that_added(self, name):
        yield from ()
        for entry in self.text.split("- term ")[1:]:
            signature = re.findall(r": (.*)", entry.partition("- definition")[0])
            if "".join(signature).startswith(f"{name}("):
                return NEW_IN.search(entry)[1]
        raise AssertionError(f"The page has no entry for {name}.")


@asynccontextmanager
async def plain_agent(model, *, shows_filled_forms):
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield Agent(
            model,
            tools=_tools(await chromium.new_page(), shows_filled_forms),
            system_prompt=INSTRUCTIONS,
            tool_executor=SequentialToolExecutor(),
            context_manager=False,
            callback_handler=None,
        )


def _tools(tab, shows_filled_forms):
    def element(ref):
        return tab.locator(f"aria-ref={ref}")

    async def snapshot():
        await tab.wait_for_load_state()
        return f"{await tab.title()} | {tab.url}\n{await tab.aria_snapshot(mode='ai')}"

    @tool
    async def open_url(url: str) -> str:
        """Open an address, or a path on this site."""
        await tab.goto(urljoin(tab.url, url))
        return await snapshot()

    @tool
    async def click(ref: str) -> str:
        """Click an element."""
        await element(ref).click()
        return await snapshot()

    @tool
    async def select(ref: str, option: str) -> str:
        """Choose an option of a list that loads another page."""
        async with tab.expect_navigation():
            await element(ref).select_option(label=option)
        return await snapshot()

    @tool
    async def fill_form(fields: list[dict]) -> str:
        """Set fields and lists. Each has a `ref` and a `value`."""
        for field in fields:
            control = element(field["ref"])
            if await control.evaluate("control => control.matches('select')"):
                await control.select_option(label=field["value"])
            else:
                await control.fill(field["value"])
        return await snapshot() if shows_filled_forms else "Filled."

    return [open_url, click, select, fill_form]
