"""A browser as a source of tools: its options, and the course of one call."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from weir.bus import Context, Resource
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import StepInfo, clip

from ..._limits import require_positive
from ..._tools.convert import tool
from ..._tools.read_artifact import store
from ..._tools.results import Addition, ToolFailed
from ..._tools.tool import Tool
from ..._tools.toolbox import Listed, Listing, ToolSource
from .acting import answering, follow, perform
from .chromium import launch
from .commits import Commit, NotCommitted, Rule, name_pattern
from .committing import Committer
from .gestures import Gesture
from .hands import Hands
from .origins import checked
from .profile import Profile
from .reading import Reading
from .tools import Show, Tools
from .view import View
from .window import MOMENT_S, Window

_LEAST_VIEW_BYTES = 1_000
_NOTES = """\
Browser: elements have a [ref=…], which holds until the tab leaves the page. After an action on \
the same page you get only what changed. A new page cuts earlier ones to their first lines, so \
write down what you will need. After a failure, the turn's later calls do not run."""

_RESTARTED = (
    "The browser has been restarted. This action may have gone through just before that, so check "
    "before you repeat it."
)


class WebBrowser(ToolSource):
    """Tools that read and operate web pages in Chromium. Put it in a list of tools.

    It needs the `browser` extra. Chromium starts on first use, once for the bus. Each session has
    its own cookies, and steps that run in parallel have their own tabs.

    Args:
        origins: The only origins that any request can reach, such as `["https://example.com"]`, or
            a function of the context that returns them.
        logins: A file that cookies and local storage are loaded from and saved to, or a function of
            the context that returns its path. With `None`, they are not saved.
        irreversible: A regular expression for the names of controls that cannot be undone. It adds
            `Commit(control=irreversible)`, but unlike `commits` it does not declare other actions
            safe to repeat. `None` adds nothing.
        max_bytes: The cap on a tool's result, in bytes. A longer page is also kept whole, as an
            artifact.
        timeout: Seconds for a page to arrive, a commit to be answered or a download to end.
        headless: Whether Chromium runs without a window.
        executable: The path of Chromium. With `None`, it is looked for on `PATH`, and then
            Playwright's own is used.
        commits: The actions that cannot be undone, and the terms on which they may be done. If
            there are any, every other action is taken to be safe to repeat after a crash.
        secrets: For each secret that may be typed, by the name of its field, the origins at which
            it may. With `None`, any secret may be typed at any of the `origins`.
        view_bytes: About how many bytes of a page one result shows, from 1,000. At most three
            quarters of `max_bytes` are used. The model can open the rest.
        untrusted: Whether what pages say is untrusted text, which influences the agent that reads
            it and cannot be the source of a `Trusted` value.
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
        commits: Sequence[Commit] = (),
        secrets: Mapping[str, Sequence[str]] | None = None,
        view_bytes: int = 4_000,
        untrusted: bool = True,
    ) -> None:
        require_positive("timeout", timeout, whole=False, of="The browser")
        require_positive("view_bytes", view_bytes, of="The browser")
        require_positive("max_bytes", max_bytes, of="The browser")
        if view_bytes < _LEAST_VIEW_BYTES or view_bytes > max(max_bytes, 4_000):
            problem = (
                f"view_bytes is {view_bytes}. Use {_LEAST_VIEW_BYTES} to max_bytes={max_bytes}."
            )
            raise ConfigError(problem, setting="view_bytes")
        self._rules, self._secrets = _rules_of(commits, irreversible), _secrets_of(secrets)
        self._origins = origins if callable(origins) else self._checked(origins)
        self._logins, self._timeout, self._max_bytes = logins, timeout, max_bytes
        self._view_bytes = max(min(view_bytes, max_bytes * 3 // 4), _LEAST_VIEW_BYTES)
        self._scopes = [name for rule in self._rules for name in rule.policy.scopes]
        by_request = self._is_requested if any(r.names_a_request for r in self._rules) else None
        chromium = partial(launch, executable, headless, by_request)
        self._chromium = Resource("Chromium", chromium, shared=True)
        profile = partial(Profile, self._rules, min(self._view_bytes // 10, 400))
        # Journals store checkpoints under this name, so it must not change.
        self._profile = Resource("The browser's tabs", profile)
        # Once the user has said what commits, all else is safe to do again.
        acts: Any = {"effect": "idempotent"} if commits else {}
        reads: Any = {"effect": "read_only"}
        self._untrusted = untrusted
        self._steps = [StepInfo("browser", untrusted=untrusted)]
        self._steps += (rule.policy.step_info(rule.name, None) for rule in self._rules)
        tools = Tools(self._run)
        options: Any = {"spill": True, "max_bytes": max_bytes, "untrusted": untrusted}

        def offered(acts: Any) -> list[Tool]:
            return [
                replace(
                    tool(method, **options, **(acts if method in tools.acts else reads)),
                    # A new page does not supersede the result of `find`, which is short and is
                    # often needed later.
                    supersedes=None if method == tools.find else "page",
                    series=self._profile,
                )
                for method in (*tools.reads, *tools.acts)
            ]

        self._tools = offered(acts)
        # A fork would ask a person before each new action that is not read-only. Only the commits
        # need that, so the other actions are declared read-only there.
        self._tools_in_a_fork = offered(reads) if commits else self._tools

    async def where(self, ctx: Context) -> str:
        """Describe the page that the current tab is on. Pass this as a planner's `locate`."""
        window = await self._window(ctx)
        url, page = clip(ctx.redact(window.page.url), 300), "(it does not answer)."
        with anyio.move_on_after(MOMENT_S), suppress(Exception):
            reading = await window.read(ctx.redact)
            window.view, window.viewer = View(self._view_bytes), None
            page = f"({clip(reading.title, 160)})."
            page += f"\n{window.view.page(reading)}" * bool(reading.lines)
        if self._untrusted and window.page.url != "about:blank":
            ctx.note_read("browser", untrusted=f"{url} {page}")
        return f"The tab is at {url} {page}"

    async def _list(self, ctx: Context) -> Listing:
        return Listing(
            list(map(Listed, self._tools_in_a_fork if ctx.fork else self._tools)), _NOTES
        )

    async def _run(self, ctx: Context, gestures: Sequence[Gesture], show: Show, find: str) -> str:
        window, profile = await self._window(ctx), await ctx.use(self._profile)
        hands, view = Hands(window, ctx, self._timeout, self._secrets), self._view(window, ctx)
        commits: list[str] = []
        try:
            if self._rules:
                commits = await Committer(hands, profile).run(gestures)
            else:
                for gesture in gestures:
                    await perform(gesture, hands)
                if not gestures:
                    await follow(None, hands)
            async with answering(hands):
                reading = await window.read(ctx.redact, find)
                is_new = not view.has_seen(reading)
                shown = await show(view, reading, hands)
                if self._rules:  # so that a commit can be reached again, even after a kill
                    await profile.save_logins()
        except ToolFailed as error:
            told = [clip(ctx.redact(str(error)), 1_500), *commits, *_take_notes(window, ctx)]
            if window.is_reopened and gestures and not isinstance(error, NotCommitted):
                told.append(_RESTARTED)
            raise ToolFailed("\n".join(told)) from None
        finally:
            window.dialog_answer = window.is_reopened = False
        heading = f"{clip(reading.title, 200)} | {clip(reading.url, 400)}"
        notes = [*commits, *_take_notes(window, ctx), *_state_of(window, reading, ctx)]
        whole = self._whole(reading, ctx) if is_new and view.has_seen(reading) else []
        result = "\n".join([heading, *notes, shown, *whole])
        return Addition(result) if isinstance(shown, Addition) else result

    def _view(self, window: Window, ctx: Context) -> View:
        """The calling agent's view. A different agent has seen nothing, so it gets a new one."""
        agent = ctx.path.rpartition("/tool ")[0]
        if window.view is None or window.viewer not in (None, agent):
            window.view = View(self._view_bytes)
        window.viewer = agent
        return window.view

    def _whole(self, reading: Reading, ctx: Context) -> list[str]:
        text = "\n".join(line.text for line in reading.lines)
        long = clip(text, self._max_bytes) is not text
        stored = long and store(text, ctx, evictable=True)
        return [f"[The whole page is artifact {stored.id}]"] if stored else []

    async def _window(self, ctx: Context) -> Window:
        if not (chromium := await ctx.use(self._chromium)).browser.is_connected():
            ctx.discard(self._chromium, chromium)
            chromium = await ctx.use(self._chromium)
        origins = self._checked(self._origins(ctx)) if callable(self._origins) else self._origins
        logins = self._logins(ctx) if callable(self._logins) else self._logins
        profile = await ctx.use(self._profile)
        return await profile.window(
            ctx.lane, chromium, origins, Path(logins) if logins else None, self._timeout
        )

    def _checked(self, origins: Sequence[str]) -> list[str]:
        """Normalise the origins, and refuse a commit outside them, which would guard nothing."""
        allowed = checked(origins)
        for rule in self._rules:
            if rule.origin and rule.origin not in allowed:
                problem = (
                    f"The commit {rule.name!r} is at none of the origins: {', '.join(allowed)}."
                )
                raise ConfigError(problem, setting="commits")
        return allowed

    def _is_requested(self, method: str, url: str) -> bool:
        return any(rule.is_requested(method, url) for rule in self._rules)


def _rules_of(commits: Sequence[Commit], irreversible: str | None) -> list[Rule]:
    if not (isinstance(commits, Sequence) and all(isinstance(each, Commit) for each in commits)):
        problem = "commits is a list, as in commits=[Commit(control='place order')]."
        raise ConfigError(problem, setting="commits")
    rules = [Rule(commit) for commit in commits]
    if irreversible:
        name_pattern(irreversible, "irreversible")
        rules.append(Rule(Commit(control=irreversible)))
    names = [rule.name for rule in rules]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"Two commits are for {twice!r}. Make them one.", setting="commits")
    return rules


def _secrets_of(secrets: Mapping[str, Sequence[str]] | None) -> dict[str, list[str]] | None:
    if secrets is None:
        return None
    if not (isinstance(secrets, Mapping) and all(re.fullmatch(r"\w+", str(n)) for n in secrets)):
        raise ConfigError(
            "secrets has the origins for each secret, by the name of its field, as in "
            "secrets={'password': ['https://example.com']}.",
            setting="secrets",
        )
    return {name: checked(origins, "secrets") for name, origins in secrets.items()}


def _take_notes(window: Window, ctx: Context) -> list[str]:
    notes = [clip(ctx.redact(note), 400) for note in window.notes]
    window.notes.clear()
    return notes


def _state_of(window: Window, reading: Reading, ctx: Context) -> list[str]:
    tabs = (
        f"{number} {'(this one)' if tab is window.page else clip(ctx.redact(tab.url), 80)}"
        for number, tab in enumerate(window.tabs, 1)
    )
    facts = {
        f"The site answered {reading.status}.": reading.status >= 400,
        "The page is still loading. To wait for something, use find.": not window.is_settled,
        "The page is too long to be read to its end.": reading.cut,
        f"Tabs: {', '.join(tabs)}": len(window.tabs) > 1,
    }
    return [fact for fact, holds in facts.items() if holds]
