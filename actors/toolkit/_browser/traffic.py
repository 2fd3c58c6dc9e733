"""A window's requests: those that are still under way, and the page that did not load."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.async_api import Request, Response

_AWAITED = ("document", "fetch", "script", "stylesheet", "xhr")
_MAX_REQUESTS = 1_000


@dataclass
class Exchange:
    url: str
    is_page: bool
    answered: bool = False
    failure: str = ""
    ended: bool = False
    reported: bool = False

    @property
    def unanswered(self) -> bool:
        return not (self.answered or self.ended)


class Traffic:
    """The requests of the latest action only, so that an old long poll holds up no later one."""

    def __init__(self) -> None:
        self._exchanges: dict[Request, Exchange] = {}

    def begin_action(self) -> None:
        self._exchanges = {r: e for r, e in self._exchanges.items() if e.unanswered and e.is_page}

    @property
    def awaits_a_page(self) -> bool:
        return any(each.is_page and each.unanswered for each in self._exchanges.values())

    @property
    def failed_page(self) -> Exchange | None:
        """The latest page, if it did not load. One that was aborted has replaced nothing."""
        page = next((each for each in reversed(self._exchanges.values()) if each.is_page), None)
        failed = page and page.failure and not (page.reported or "ABORTED" in page.failure)
        return page if failed else None

    @property
    def loading(self) -> bool:
        return any(not each.ended for each in self._exchanges.values())

    def began(self, request: "Request", is_page: bool) -> None:
        if request.resource_type in _AWAITED:
            self._exchanges[request] = Exchange(request.url, is_page)
        if len(self._exchanges) > _MAX_REQUESTS:
            del self._exchanges[next(iter(self._exchanges))]

    def answered(self, response: "Response") -> None:
        if exchange := self._exchanges.get(response.request):
            exchange.answered = True

    def ended(self, request: "Request") -> None:
        if exchange := self._exchanges.get(request):
            exchange.ended, exchange.failure = True, request.failure or ""
