"""A tool's gestures where some of them can commit, with each commit as a step of its own.

What the guard has stopped is recorded first. A turn that is run again, after a wait for a person or
after a crash, then asks for the very same commit, whatever has become of the page.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from weir.bus import Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from ..._content import ToolUse
from ..._replies import as_text
from ..._tools.policy import PendingCall, Prepared
from ..._tools.results import ToolFailed, annotate_call, annotate_result, not_run
from .acting import answering, follow, perform
from .commits import NotCommitted, Rule
from .gestures import Gesture
from .guard import MAX_COMMITS
from .hands import Hands
from .profile import Profile
from .sending import send
from .submissions import Submission
from .trail import Move, retrace


class Pending(msgspec.Struct, frozen=True):
    """A stopped commit as a journal holds it. It has no cookie, header, token or secret."""

    id: str
    rule: str
    submission: Submission
    start: str
    moves: list[Move]
    profile: str
    has_cookies: bool


class Committer:
    def __init__(self, hands: Hands, profile: Profile) -> None:
        self._hands, self._profile, self._trail = hands, profile, profile.trails[hands.window]
        self._window, self._guard = hands.window, hands.window.guard
        self._is_first = True

    async def run(self, gestures: Sequence[Gesture]) -> list[str]:
        """Do the gestures and any commits that they cause. Return a line on each, for the model."""
        told: list[str] = []
        pending = await self._observe("act", partial(self._act, gestures))
        try:
            while pending and len(told) < MAX_COMMITS:
                told.append(await self._commit(pending))
                pending = await self._observe("settle", partial(self._after, pending))
            if pending:
                raise ToolFailed(
                    f"One action can commit {MAX_COMMITS} times. The next was stopped."
                )
        # Parking a turn cancels it, which is not caught here, so the request stays held.
        except Exception:
            await self._guard.drop()
            raise
        return told

    async def _observe(self, name: str, work: Callable[[], Awaitable[None]]) -> Pending | None:
        async def observe(_: Context) -> Pending | None:
            await work()
            return await self._pending()

        return await self._hands.ctx.step(name, observe, effect="read_only")

    async def _act(self, gestures: Sequence[Gesture]) -> None:
        if self._guard.stopped and self._guard.stopped.reported:
            # A commit that was already reported belongs to a parked turn, which will retrace its
            # moves when it resumes.
            await self._guard.drop()
        left = list(gestures)
        if not left:
            await follow(None, self._hands)
        while left and not self._guard.stopped:
            await self._perform(left.pop(0))
        if left:
            self._window.notes.append("A commit came first, so not all that you asked was done.")

    async def _perform(self, gesture: Gesture) -> None:
        with self._window.until_a_commit_is_held():
            async with answering(self._hands):
                self._trail.add(gesture, await self._window.read(self._hands.ctx.redact))
        try:
            await perform(gesture, self._hands)
        except ToolFailed:
            self._trail.take_back()
            raise

    async def _after(self, done: Pending) -> None:
        # A commit is still stopped if its step did not send it, as when its `once` key was taken.
        if self._guard.stopped and self._guard.stopped.id == done.id:
            await self._guard.drop(1)

    async def _pending(self) -> Pending | None:
        if not (stopped := self._guard.stopped):
            return None
        stopped.reported, trail, profile = True, self._trail, self._profile
        start, moves = trail.url, trail.moves
        # Retracing the way to a later commit must not repeat the gesture that caused this one.
        if self._is_first:
            trail.take_back()
        self._is_first = False
        submission, has_cookies = stopped.submission, await profile.has_cookies()
        return self._hands.ctx.redact(
            Pending(
                stopped.id, stopped.rule.name, submission, start, moves, profile.id, has_cookies
            )
        )

    async def _commit(self, pending: Pending) -> str:
        ctx, rules = self._hands.ctx, self._guard.addresses.rules
        if not (rule := next((each for each in rules if each.name == pending.rule), None)):
            raise ConfigError(
                f"This turn was stopped at the commit {pending.rule!r}, which the browser does not "
                "declare. Put it back in `commits`, so that the turn can be resumed."
            )
        shown = msgspec.structs.asdict(pending.submission)
        prepared = Prepared(shown, (), partial(self._send, pending, rule))

        async def unchanged() -> Prepared:
            return prepared

        terms = rule.policy.terms(rule.name, PendingCall(unchanged, prepared, ctx), _as_text)
        earlier: list[str] = []
        result: str = await ctx.step(
            "commit", prepared.work, **terms, returns=str, on_repeat=earlier.append
        )
        if earlier:
            return f"{not_run(clip(earlier[0], 300))}\nIts result was: {result}"
        return f"Committed: {result}"

    async def _send(self, pending: Pending, rule: Rule, ctx: Context) -> str:
        hands, summary = self._hands, pending.submission.summary
        ctx.describe(summary)
        # The span is annotated as a tool call, so that the audit notices a repeated commit.
        if ctx.recording:
            sent = {"request": pending.submission.request, "fields": pending.submission.fields}
            annotate_call(ctx, ToolUse("", rule.name, sent))
            annotate_result(ctx, summary, len(summary) * 6, False)
        hands.window.dialog_answer = pending.moves[-1].gesture.confirm if pending.moves else False
        stopped = self._guard.stopped
        if not (stopped and stopped.id == pending.id and await send(hands)):
            await self._guard.drop()
            await self._reach_again(pending)
            if not await send(hands):
                raise NotCommitted("The page gave up its request, so nothing was sent.")
        with suppress(ToolFailed), self._window.until_a_commit_is_held():
            if not self._guard.stopped:
                async with answering(hands):
                    page = await self._window.read(ctx.redact)
                summary += f", which led to {clip(page.title, 100)} | {clip(page.url, 200)}"
        return summary

    async def _reach_again(self, pending: Pending) -> None:
        """Retrace the moves until the same commit is stopped again, or raise `NotCommitted`."""
        profile = self._profile
        if pending.has_cookies and pending.profile != profile.id and not profile.logins:
            why = "its cookies were lost. They outlast a restart only if the browser has `logins`"
        else:
            try:
                why = await retrace(pending.start, pending.moves, self._hands)
            except ToolFailed as error:
                why = f"doing its steps again failed: {str(error).rstrip('.')}"
        if (stopped := self._guard.stopped) and not why:
            why = self._hands.ctx.redact(stopped.submission).difference_from(pending.submission)
            if not why:
                return
        # Raised out here, so that a timeout on the way is not taken for the commit's own.
        raise NotCommitted(
            f"Nothing was sent. The page was closed while this waited, and {clip(why, 400)}. "
            "Look at the page, and commit again if it is still right."
        )


def _as_text(found: object, ctx: Context) -> str:
    return as_text(ctx.hide_pins(found))
