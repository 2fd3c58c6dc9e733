"""Stopping a commit before it leaves the browser, by whatever way it was started."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urlsplit

import msgspec

from .chromium import Chromium, Hold
from .commits import Rule, path_of
from .origins import origin_of
from .reading import Reading, call
from .submissions import Submission, fields_of, fields_of_request, text_of_page

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page, Request, Route

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

_MAX_LEARNT = 1_000


class Addresses:
    """The requests that commit in a session: those that the rules name, and those of controls."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._learnt: dict[tuple[bool, str | None, str, str], Rule] = {}

    def learn(self, rule: Rule, method: str, url: str) -> None:
        self._learnt.pop(key := _key(method, url), None)
        self._learnt[key] = rule
        if len(self._learnt) > _MAX_LEARNT:
            del self._learnt[next(iter(self._learnt))]

    def rule_for(self, method: str, url: str) -> Rule | None:
        named = (rule for rule in self.rules if rule.is_requested(method, url))
        return next(named, None) or self._learnt.get(_key(method, url))


def _key(method: str, url: str) -> tuple[bool, str | None, str, str]:
    return method in SAFE_METHODS, origin_of(url), path_of(url), urlsplit(url).query


@dataclass
class Stopped:
    """A commit that has not happened: a request that is held, or a control in a `frame`."""

    rule: Rule
    submission: Submission
    hold: Hold | None = None
    request: "Request | None" = None
    frame: "Frame | None" = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    reported: bool = False


class _StoppedControl(msgspec.Struct):
    ref: str
    fields: list[tuple[str, str]]


@dataclass
class Permit:
    """While a commit runs, it can make each of its rule's requests once."""

    rule: Rule
    several: bool
    used: set[object] = field(default_factory=set)
    sent: list["Request"] = field(default_factory=list)
    """Those requests, and any other writes that it has made."""

    def use(self, rule: Rule, method: str, url: str) -> bool:
        key = _key(method, url)[:3]
        if rule is not self.rule or key in self.used or (self.used and not self.several):
            return False
        self.used.add(key)
        return True


class Guard:
    """That of one window. `interrupt` ends whatever is waiting for the page."""

    def __init__(
        self,
        addresses: Addresses,
        chromium: Chromium,
        interrupt: Callable[[], None],
        note: Callable[[str], None],
    ) -> None:
        self.addresses, self._chromium = addresses, chromium
        self._interrupt, self._note = interrupt, note
        self.stopped: Stopped | None = None
        self.permit: Permit | None = None
        self.pressed: tuple[Rule, str] | None = None
        """The committing control that has just been pressed, whose next request is the commit."""
        self.rehearsing = False
        """Whether earlier actions are being done again, whose writes the site has had already."""
        self._reading = Reading()
        self._controls: dict[str, Rule] = {}
        self._forms: dict[tuple[object, ...], Rule] = {}
        self._scripted: tuple[Rule, Page, str] | None = None

    async def arm(self, page: "Page", reading: Reading) -> None:
        """Guard the committing controls of this page, and the addresses that they lead to."""
        from playwright.async_api import Error

        if reading.document != self._reading.document:
            self.pressed = None
        had_some, self._reading = bool(self._controls), reading
        self._controls, self._forms, self._scripted = {}, {}, None
        for ref, control in reading.controls.items():
            rules = (rule for rule in self.addresses.rules if rule.is_named(control.names))
            if rule := next(rules, None):
                self._controls[ref] = rule
                if control.posts:
                    self.addresses.learn(rule, "POST", control.posts)
                    self._forms[_key("POST", control.posts)[:3]] = rule
                elif _leads_away(control.address, page):
                    self.addresses.learn(rule, "GET", control.address)
                elif rule.has_terms and not rule.names_a_request:
                    self._scripted = rule, page, page.url
        for frame in page.frames if self._controls or had_some else ():
            with suppress(Error):  # it has gone, and its controls with it
                await call(frame, "guard", list(self._controls))

    async def collect(self, page: "Page", has_sockets: bool) -> "Frame | None":
        """See whether a control was stopped in the page.

        If it commits by a request, which shows best what is sent, returns the frame in which it is
        to be pressed after all. Otherwise the press itself is the commit.
        """
        from playwright.async_api import Error

        for frame in page.frames if self._controls else ():
            found: _StoppedControl | None = None
            with suppress(Error):
                found = await call(frame, "takeStopped", returns=_StoppedControl | None)
            if found and (rule := self._controls.get(found.ref)):
                control = self._reading.controls[found.ref]
                if control.posts and not has_sockets:
                    self.pressed = rule, control.names[0]
                    return frame
                request = f"POST {control.posts}" * bool(control.posts)
                request += f"GET {control.address}" * _leads_away(control.address, page)
                submission = self._submission(request, control.names[0], fields_of(found.fields))
                self.stopped = Stopped(rule, submission, frame=frame)
                break
        return None

    async def judge(self, route: "Route") -> None:
        request = route.request
        method, url, rule = request.method, request.url, self._rule_for(request)
        if rule is None and self.rehearsing and method not in SAFE_METHODS:
            await route.abort("aborted")
        elif rule is None:
            if self.permit and _writes(request):
                self.permit.sent.append(request)
            await route.continue_()
        elif self.permit and self.permit.use(rule, method, url):
            self.permit.sent.append(request)
            await route.continue_(url=(hold := self._chromium.hold(url)).detour)
            await self._chromium.release(hold)
        elif self.stopped:
            self._note(f"The page also tried to send {method} {url}, which was stopped.")
            await route.abort("aborted")
        else:
            body, kind = request.post_data_buffer, request.headers.get("content-type", "")
            fields = fields_of_request(url, kind, body or b"")
            control = self.pressed[1] if self.pressed else ""
            hold, shown = self._chromium.hold(url), f"{method} {url}"
            self.stopped = Stopped(rule, self._submission(shown, control, fields), hold, request)
            self.pressed = None
            self._interrupt()
            await route.continue_(url=hold.detour)

    async def drop(self) -> None:
        stopped, self.stopped = self.stopped, None
        if stopped and stopped.hold:
            await self._chromium.drop(stopped.hold)

    def _rule_for(self, request: "Request") -> Rule | None:
        method, url = request.method, request.url
        if self.pressed and _writes(request):
            return self.pressed[0]
        on_this_page = self._forms.get(_key(method, url)[:3])
        return self.addresses.rule_for(method, url) or on_this_page or self._suspected(request)

    def _suspected(self, request: "Request") -> Rule | None:
        """Where only a script knows a control's request, any write from its page may be that."""
        if not self._scripted or self.permit or not _writes(request):
            return None
        rule, page, url = self._scripted
        return rule if page.url == url else None

    def _submission(self, request: str, control: str, fields: dict[str, object]) -> Submission:
        return Submission(request, control, fields, self._reading.url, text_of_page(self._reading))


def _writes(request: "Request") -> bool:
    """A beacon is a page's way to report, and no part of what a button does."""
    return request.method not in SAFE_METHODS and request.resource_type != "ping"


def _leads_away(address: str, page: "Page") -> bool:
    return bool(origin_of(address)) and urldefrag(address).url != urldefrag(page.url).url
