"""Stopping a commit before it leaves the browser, by whatever way it was started."""

import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urldefrag

import msgspec

from .addresses import SAFE_METHODS, Addresses, Target
from .chromium import Chromium, Hold
from .commits import Rule
from .origins import origin_of
from .reading import Reading, call, frames_of
from .submissions import Submission, fields_of, fields_of_request, text_of_page

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page, Request, Route

MAX_COMMITS = 4

_MAX_WATCHED = 100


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


@dataclass
class Press:
    """A control whose press is itself the commit, and the requests that follow from it."""

    rule: Rule
    requests: list["Request"] = field(default_factory=list)
    targets: set[Target] = field(default_factory=set)


class _OnPage(NamedTuple):
    """A control that a rule names. It counts only while its tab stays at `url`."""

    rule: Rule
    name: str
    page: "Page"
    url: str

    @property
    def holds(self) -> bool:
        return self.page.url == self.url


class _StoppedControl(msgspec.Struct):
    ref: str
    fields: list[tuple[str, str]]


class Guard:
    """Stops the commits of one window, and queues them.

    `interrupt` cancels whatever is waiting for the page, and `note` tells the model something.
    """

    def __init__(
        self,
        addresses: Addresses,
        chromium: Chromium,
        interrupt: Callable[[], None],
        note: Callable[[str], None],
    ) -> None:
        self.addresses, self._chromium = addresses, chromium
        self._interrupt, self._note = interrupt, note
        self.press: Press | None = None
        self.rehearsing = False
        """Whether earlier gestures are being retraced. Their writes are then blocked, since the
        site has already had them.
        """
        self._stopped: deque[Stopped] = deque()
        self._reading = Reading()
        self._controls: dict[str, Rule] = {}
        self._forms: dict[Target, Rule] = {}
        self._pressed: _OnPage | None = None
        self._scripted: _OnPage | None = None

    @property
    def stopped(self) -> Stopped | None:
        """The oldest commit that is stopped, if any."""
        return self._stopped[0] if self._stopped else None

    def take(self) -> Stopped:
        return self._stopped.popleft()

    async def drop(self, count: int = MAX_COMMITS) -> None:
        for _ in range(min(count, len(self._stopped))):
            if hold := self.take().hold:
                await self._chromium.drop(hold)

    def begin_action(self) -> None:
        self._pressed = None

    async def arm(self, page: "Page", reading: Reading) -> None:
        """Guard the committing controls of this page, and the addresses that they lead to."""
        from playwright.async_api import Error

        if reading.document != self._reading.document:
            self._pressed = None
        had_some, self._reading = bool(self._controls), reading
        self._controls, self._forms, self._scripted = {}, {}, None
        for ref, control in reading.controls.items():
            rules = (rule for rule in self.addresses.rules if rule.is_named(control.names))
            if rule := next(rules, None):
                self._controls[ref] = rule
                if control.posts:
                    self.addresses.learn(rule, "POST", control.posts)
                    self._forms[Target.of("POST", control.posts)] = rule
                elif _leads_away(control.address, page):
                    self.addresses.learn(rule, "GET", control.address)
                elif rule.has_terms and not rule.names_a_request:
                    self._scripted = _OnPage(rule, "", page, page.url)
        for frame in frames_of(page) if self._controls or had_some else ():
            with suppress(Error):  # it has gone, and its controls with it
                await call(frame, "guard", list(self._controls))

    async def collect(self, page: "Page", has_sockets: bool) -> "Frame | None":
        """See whether a control was stopped in the page.

        If its request can be held, which shows best what is sent, returns the frame in which it is
        to be pressed after all. Otherwise the press itself is the commit.
        """
        from playwright.async_api import Error

        for frame in frames_of(page) if self._controls else ():
            found: _StoppedControl | None = None
            with suppress(Error):
                found = await call(frame, "takeStopped", returns=_StoppedControl | None)
            if found and (rule := self._controls.get(found.ref)):
                control = self._reading.controls[found.ref]
                if rule.names_a_request or (control.posts and not has_sockets):
                    self._pressed = _OnPage(rule, control.names[0], page, page.url)
                    return frame
                request = f"POST {control.posts}" * bool(control.posts)
                request += f"GET {control.address}" * _leads_away(control.address, page)
                submission = self._submission(request, control.names[0], fields_of(found.fields))
                self._stopped.append(Stopped(rule, submission, frame=frame))
                break
        return None

    async def judge(self, route: "Route") -> None:
        """Let a request through, hold it as a commit, or abort it."""
        request, press = route.request, self.press
        method, url, rule = request.method, request.url, self._rule_for(request)
        # A press that is itself the commit lets one request through to each address of its rule.
        if press and rule is press.rule and Target.of(method, url) not in press.targets:
            press.targets.add(Target.of(method, url))
            rule = None
        if rule is None and self.rehearsing and method not in SAFE_METHODS:
            await route.abort("aborted")
        elif rule is None:
            watched = request.resource_type in ("document", "fetch", "xhr")
            if press and watched and len(press.requests) < _MAX_WATCHED:
                press.requests.append(request)
            await route.continue_()
        elif len(self._stopped) < MAX_COMMITS:
            await route.continue_(url=self._hold(request, rule).detour)
        else:
            self._note(f"The page also tried to send {method} {url}, which was stopped.")
            await route.abort("aborted")

    def _hold(self, request: "Request", rule: Rule) -> Hold:
        body, kind = request.post_data_buffer, request.headers.get("content-type", "")
        fields, pressed = fields_of_request(request.url, kind, body or b""), self._pressed
        control = pressed.name if pressed and pressed.rule is rule else ""
        submission = self._submission(f"{request.method} {request.url}", control, fields)
        hold = self._chromium.hold(request.url)
        self._stopped.append(Stopped(rule, submission, hold, request))
        # With no approval or key to check, one held request is enough to record the press.
        if not rule.has_terms:
            self._pressed = None
        self._interrupt()
        return hold

    def _rule_for(self, request: "Request") -> Rule | None:
        method, url = request.method, request.url
        if known := self.addresses.rule_for(method, url) or self._forms.get(Target.of(method, url)):
            return known
        # A beacon ("ping") only reports on the page, and is no part of what a button does.
        if method in SAFE_METHODS or request.resource_type == "ping" or self.press:
            return None
        # If only a script knows what a control sends, any write from its page may be the commit.
        for control in (self._pressed, self._scripted):
            if control and control.holds and not control.rule.names_a_request:
                return control.rule
        return None

    def _submission(self, request: str, control: str, fields: dict[str, object]) -> Submission:
        return Submission(request, control, fields, self._reading.url, text_of_page(self._reading))


def _leads_away(address: str, page: "Page") -> bool:
    return bool(origin_of(address)) and urldefrag(address).url != urldefrag(page.url).url
