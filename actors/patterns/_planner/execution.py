"""One run of a planner: ask for a decision, have the step done, and check the answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from weir.bus import Actor, Artifact, Context, WeirError
from weir.bus.lowlevel import clip

from ..._limits import FATAL, AgentStopped
from ..._replies import FindingsReport, GiveUp, Outcome, Status, as_request
from ...events import PlanChanged
from .._steps import Done, conclude, cut_to
from .._verify import AFTER_A_FALSE_CLAIM, Verifier
from .findings import Findings
from .messages import Attempt, NextStep, Progress, Step, Stop

_IRREVERSIBLE = "Never repeat a step that has `irreversible_actions`."
_FINDINGS = (
    "You cannot read `findings`, but later executors can. To give them to the user, write their "
    "placeholder in your summary, and it is replaced by their text."
)


@dataclass(frozen=True)
class Terms:
    """The actors and the options of a planner, which all its runs share."""

    decider: Actor[Progress, NextStep | Done | GiveUp]
    executor: Actor[Step, Any]
    locate: Callable[[Context], Awaitable[str]] | None
    verifier: Verifier
    max_steps: int
    max_report_chars: int
    max_findings_chars: int
    max_position_bytes: int | None
    max_bad_replies: int


class Execution:
    def __init__(self, terms: Terms, task: str, ctx: Context) -> None:
        self._terms, self._task, self._ctx = terms, task, ctx
        self._findings = Findings(terms.max_findings_chars, ctx)
        self._done: list[Attempt] = []
        self._later: tuple[str, ...] = ()
        self._claim_rejected = self._sent_back = ""
        self._bad_answers, self._reminded = 0, False

    async def run(self) -> Outcome:
        terms, ctx = self._terms, self._ctx
        while True:  # each round takes a step or turns an answer down, and both are bounded
            try:
                decision = await ctx.ask(terms.decider, self._progress())
            except AgentStopped as stop:
                if stop.reason != "bad_reply":
                    raise
                return self._fail("bad_reply", str(stop))
            self._claim_rejected = self._sent_back = ""
            match decision:
                case GiveUp(reason):
                    return self._fail("gave_up", reason)
                case Done(summary):
                    if outcome := await self._consider(summary):
                        return outcome
                case NextStep() if len(self._done) >= terms.max_steps:
                    why = f"Not done after max_steps={terms.max_steps}."
                    return self._fail("step_budget", f"{why} Last report: {self._done[-1].report}")
                case NextStep(goal, later):
                    self._later = later
                    ctx.emit(PlanChanged((goal, *later)))
                    self._done.append(await self._attempt(goal))

    def _progress(self) -> Progress:
        """Guidance is sent only when it applies, since a fixed prompt is paid for on every call."""
        notes = (
            _IRREVERSIBLE if any(step.irreversible_actions for step in self._done) else "",
            _FINDINGS if self._findings else "",
            AFTER_A_FALSE_CLAIM if self._claim_rejected else "",
            self._sent_back,
        )
        return Progress(
            task=self._task,
            steps=tuple(self._done),
            later=self._later,
            claim_rejected=self._claim_rejected,
            note=" ".join(filter(None, notes)),
            steps_left=self._terms.max_steps - len(self._done),
        )

    async def _consider(self, summary: str) -> Outcome | None:
        """Check the planner's answer. Return the outcome, or `None` to send the answer back."""
        ctx, findings, steps = self._ctx, self._findings, len(self._done)
        room = ctx.max_reply_bytes - len(as_request(Outcome("done", "", steps)))
        if problem := findings.problem_with(summary, room):
            self._sent_back = f"Your summary was not sent: {problem}"
            self._bad_answers += 1
            if self._bad_answers < self._terms.max_bad_replies:
                return None
            detail = f"{self._bad_answers} answers were refused, which is max_bad_replies."
            return self._fail("bad_reply", f"{detail} The last was told: {self._sent_back}")
        # Findings can be mere working notes, so the planner may leave them out after one reminder.
        if (left_out := findings.left_out_of(summary)) and not self._reminded:
            self._reminded = True
            self._sent_back = (
                f"Your summary was not sent: it left out {clip(', '.join(left_out), 200)}. "
                "Send it again, with those that the user needs."
            )
            return None
        answer = findings.expand(summary)
        if not (rejection := await self._terms.verifier.judge(self._task, answer, ctx)):
            return Outcome("done", conclude(ctx, "done", answer), steps)
        self._claim_rejected = rejection.problem
        return self._fail("failed_verification", rejection.problem) if rejection.final else None

    async def _attempt(self, goal: str) -> Attempt:
        terms, ctx = self._terms, self._ctx
        before = len(ctx.irreversible_steps)
        position = await self._position()
        if terms.max_position_bytes:
            position = clip(ctx.redact(position), terms.max_position_bytes)
        step = Step(goal, position, tuple(self._findings.references()) or UNSET)
        stop: Stop
        found: str | Artifact = ""
        try:
            report = await ctx.ask(terms.executor, step)
            stop, text = "done" if report.ok else "failed", report.summary
            found = report.findings if isinstance(report, FindingsReport) else ""
        except FATAL:
            raise
        except WeirError as error:
            stop, text = error.reason if isinstance(error, AgentStopped) else "error", str(error)
        return Attempt(
            goal,
            stop,
            cut_to(ctx.redact(text), terms.max_report_chars),
            len(ctx.irreversible_steps) - before,
            self._findings.add(len(self._done) + 1, goal, found),
        )

    async def _position(self) -> str:
        """Where things stand. `locate` is a step, so that a replay gets the recorded answer."""
        ctx, locate = self._ctx, self._terms.locate
        if locate is None:
            return self._done[-1].report if self._done else ""

        async def work(_: Context) -> str | None:
            return await locate(ctx) or None

        found: str | None = await ctx.step("locate", work, effect="read_only", returns=str | None)
        return found or ""

    def _fail(self, status: Status, reason: str) -> Outcome:
        summary = conclude(self._ctx, status, self._findings.appended_to(reason))
        return Outcome(status, summary, len(self._done))
