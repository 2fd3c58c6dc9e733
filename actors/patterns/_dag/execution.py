"""One run of a dag: ask the planner, run the steps that are ready, and report on them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from weir.bus import Actor, Artifact, Context
from weir.bus.lowlevel import clip

from ..._content import ToolUse
from ..._limits import AgentStopped
from ..._replies import GiveUp, Status, as_data, as_request, as_text
from ..._strands.hooks import ToolHooks
from ..._tools.read_artifact import store, where_the_rest_is
from ..._tools.results import LINE_BYTES, ToolFailed, announce, text_of_failure
from ..._tools.slots import Slots
from ..._tools.tool import Tool
from ...events import PlanChanged
from .._jobs import open_jobs
from .._steps import Done, conclude, cut_to
from .._verify import AFTER_A_FALSE_CLAIM, Verifier
from .plan import (
    Continue,
    Plan,
    PlanOutcome,
    PlanStep,
    Situation,
    StepReport,
    StepResult,
    new_steps,
)
from .references import INPUT, resolve

_REVISING = "A step that is done never runs again, and a new plan can still refer to it."


@dataclass(frozen=True)
class Terms:
    """The planner and the options of a dag, which all its runs share."""

    planner: Actor[Situation, Plan | Continue | Done | GiveUp]
    verifier: Verifier
    in_batches: bool
    concurrency: int
    max_steps: int
    max_plan_revisions: int
    max_report_chars: int


def limit_reached(now: Situation) -> Status | None:
    if now.steps and not now.revisions_left:
        return "revision_limit"
    return None if now.steps_left else "step_budget"


class Execution:
    def __init__(
        self,
        terms: Terms,
        targets: Callable[[Context], Awaitable[Mapping[str, Tool]]],
        hooks: ToolHooks,
        task: object,
        ctx: Context,
    ) -> None:
        self._terms = terms
        self._slots = Slots()
        self._list_targets = targets
        self._targets: dict[str, Tool] = {}
        self._hooks = hooks
        self._ctx = ctx
        self._task = as_request(ctx.hide_pins(task))
        self._plans: list[Plan] = []
        # Secrets are kept as placeholders, so that a reference can put one only in a secret
        # parameter.
        self._results: dict[str, Any] = {INPUT: ctx.redact(as_data(ctx.hide_pins(task)))}
        self._pending: dict[str, PlanStep] = {}
        self._ended: list[StepResult] = []
        # For each report that was cut, by its index in `_ended`, the artifact with the whole text.
        self._cut: dict[int, Artifact | None] = {}
        self._started = 0
        # The id of the step that made each irreversible call, by the call's `_identity`.
        self._irreversible: dict[bytes, str] = {}

    async def run(self) -> PlanOutcome:
        problem = ""
        while True:  # each round runs a step or uses up a claim, and both are bounded
            now = self._situation(problem)
            try:
                decision = await self._ctx.ask(self._terms.planner, now)
            except AgentStopped as stop:
                if stop.reason != "bad_reply":
                    raise
                return self._outcome("bad_reply", str(stop))
            match decision:
                case Done(claim):
                    rejection = await self._terms.verifier.judge(self._task, claim, self._ctx)
                    if not rejection:
                        return self._outcome("done", claim)
                    if rejection.final:
                        return self._outcome("failed_verification", rejection.problem)
                    problem = rejection.problem
                    continue
                case GiveUp(reason):
                    return self._outcome("gave_up", reason)
                case Plan() if limit := limit_reached(now):
                    setting = "max_steps" if limit == "step_budget" else "max_plan_revisions"
                    bound = getattr(self._terms, setting)
                    return self._outcome(limit, f"Not done within {setting}={bound}.")
                case Plan():
                    self._adopt(decision)
                    await self._refresh_targets()
            problem = ""
            await self._execute()
            self._hooks.stop_if_asked()

    def _situation(self, problem: str) -> Situation:
        reports = map(self._report, range(len(self._ended)))
        notes = [_REVISING] * bool(self._ended) + [AFTER_A_FALSE_CLAIM] * bool(problem)
        return Situation(
            input=self._results[INPUT],
            steps=(*reports, *(StepReport(step, "pending") for step in self._pending.values())),
            claim_rejected=problem,
            note=" ".join(notes),
            steps_left=self._terms.max_steps - self._started,
            revisions_left=self._terms.max_plan_revisions - max(len(self._plans) - 1, 0),
        )

    def _report(self, place: int) -> StepReport:
        """A step that has ended, as the planner is shown it.

        Only this report points to an artifact. The outcome does not, since it can outlive the
        session and its artifacts.
        """
        ended, cut = self._ended[place], ""
        if place in self._cut:
            whole = self._cut[place]
            evicted = whole and whole.id not in self._ctx.artifacts
            cut = where_the_rest_is(ended.report, None if evicted else whole)
        return StepReport(ended.step, ended.status, ended.report, cut, ended.irreversible)

    async def _refresh_targets(self) -> None:
        """List the targets again for each plan, since an MCP server can add tools at any time."""
        for name, target in (await self._list_targets(self._ctx)).items():
            self._targets[name] = self._slots.inside_step(target)

    def _adopt(self, plan: Plan) -> None:
        finished = {ended.step.id: ended for ended in self._ended if ended.status == "done"}
        self._plans.append(plan)
        self._pending = {step.id: step for step in new_steps(plan, finished)}
        shown = (f"{s.id}: {s.target} {as_text(s.params)}" for s in self._pending.values())
        self._ctx.emit(PlanChanged(tuple(clip(line, LINE_BYTES) for line in shown)))

    def _ready(self) -> list[PlanStep]:
        return [step for step in self._pending.values() if step.needs <= self._results.keys()]

    async def _execute(self) -> None:
        """Run steps until it is time to reflect. Those in flight always finish first."""
        terms, queue, failed = self._terms, self._ready(), False
        async with open_jobs() as jobs:
            while queue or jobs.running:
                while queue and jobs.running < terms.concurrency:
                    self._started += 1
                    jobs.start(partial(self._run_step, self._pending.pop(queue.pop(0).id)))
                ended, text = await jobs.next()
                if text != ended.report:
                    # Evictable, or a long session's reports would crowd out what must be kept.
                    self._cut[len(self._ended)] = store(text, self._ctx, evictable=True)
                self._ended.append(ended)
                if ended.status == "done":
                    self._results[ended.step.id] = ended.result
                else:
                    self._skip_dependents(ended.step.id)
                if not terms.in_batches:
                    failed |= ended.status != "done"
                    queue = [] if failed else self._ready()

    def _skip_dependents(self, failed: str) -> None:
        for step in [step for step in self._pending.values() if failed in step.needs]:
            if self._pending.pop(step.id, None):
                self._ended.append(StepResult(step, "skipped", f"It needed {failed}."))
                self._skip_dependents(step.id)

    async def _run_step(self, step: PlanStep) -> tuple[StepResult, str]:
        """Return the step's result, and the whole text from which its report was cut."""
        self._hooks.stop_if_asked()
        terms, target = self._terms, self._targets[step.target]
        ctx = self._ctx.branch(step.id) if terms.concurrency > 1 else self._ctx
        before, result, repeat_of = len(ctx.irreversible_steps), None, ""
        use = ToolUse(step.id, target.name, step.params)
        try:
            use = ToolUse(step.id, target.name, resolve(step.params, self._results))
            call = _identity(target, use.input)
            if earlier := self._irreversible.get(call):
                raise ToolFailed(f"Not run: it repeats {earlier}, which cannot be undone.")
            if target.policy.effect == "irreversible":
                # Noted before the call, since a duplicate may start before this one ends.
                self._irreversible[call] = step.id
            async with self._slots.of(target):
                outcome = await self._hooks.call_tool(self._targets, use, ctx, step.id)
            _, use, used, raised, repeat_of = outcome
            ok, text = used.ok, used.shown
            result = None if raised and not ok else _capped(ctx.redact(used.data), target)
        except ToolFailed as error:
            ok, text = False, text_of_failure(error, ctx)
        announce(ctx, use, step.id, text, ok, repeat_of)
        if irreversible := len(ctx.irreversible_steps) > before:
            self._irreversible[call] = step.id
        report = cut_to(text, terms.max_report_chars)
        return StepResult(step, "done" if ok else "failed", report, irreversible, result), text

    def _outcome(self, status: Status, summary: str) -> PlanOutcome:
        results = (*self._ended, *(StepResult(step, "pending") for step in self._pending.values()))
        summary = conclude(self._ctx, status, summary)
        return PlanOutcome(status, summary, self._started, tuple(self._plans), results)


def _identity(target: Tool, params: Mapping[str, Any]) -> bytes:
    """Equal for two calls that differ only in spelling out a default."""
    properties = target.schema.get("properties", {})
    defaults = {name: p["default"] for name, p in properties.items() if "default" in p}
    return msgspec.json.encode([target.name, {**defaults, **params}], order="sorted")


def _capped(data: Any, target: Tool) -> Any:
    """Hold a result to its tool's cap. Text is clipped, and other data fails the step."""
    if isinstance(data, str):
        return clip(data, target.max_bytes)
    if (size := len(msgspec.json.encode(data))) > target.max_bytes:
        raise ToolFailed(
            f"It ran, but its result is {size:,} bytes, over max_bytes={target.max_bytes}. "
            "Ask it for less."
        )
    return data
