"""The baseline for comparisons: a plain Strands loop on the same pages, with Strands' defaults."""

from typing import Any

from strands import Agent, tool
from strands.models import Model

from ._apps.parts import SITE
from ._browser import Tab
from ._shop import Shop


def plain_agent(shop: Shop, model: Model, **options: Any) -> Agent:
    tab = Tab(shop)

    @tool
    async def open_url(url: str) -> str:
        """Open a page of the shop, such as /search?q=desk+lamp, /cart or /orders."""
        return tab.open(url)

    @tool
    async def click(ref: str) -> str:
        """Click a link or button of the current page. `ref` is the name in its square brackets."""
        return tab.click(ref)

    @tool
    async def fill(ref: str, text: str) -> str:
        """Type into a field of the current page."""
        return tab.fill(ref, text)

    tools = [open_url, click, fill]
    return Agent(model, tools=list(tools), system_prompt=SITE, callback_handler=None, **options)
