"""A plan as the model submits it, and what makes one invalid."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from weir.bus import Message

from ..._replies import Outcome
from ..._tools.tool import Tool
from ..._tools.validation import validator_for
from .references import INPUT, MissingPath, is_lone, look_up, references

StepStatus = Literal["pending", "done", "failed", "skipped"]


class PlanStep(Message, omit_defaults=True):
    """It waits for the steps that `params` or `after` name."""

    id: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=40)]
    """The name by which other steps refer to this one."""
    target: str
    """The name of the tool or actor to call."""
    params: dict[str, Any] = field(default_factory=dict)
    """The arguments, which can hold references such as `{{step.field.0}}`."""
    after: tuple[str, ...] = ()
    """The ids of further steps to wait for, besides those that `params` refers to."""

    @property
    def needs(self) -> set[str]:
        """The ids of all the steps that this one waits for."""
        referred_to = (path.partition(".")[0] for path in references(self.params))
        return {*self.after, *referred_to} - {INPUT}


class Plan(Message, tag=True):
    """Run these steps, in place of any that have not run yet."""

    steps: Annotated[tuple[PlanStep, ...], Meta(min_length=1)]
    """The steps, whose order of running follows from their dependencies."""


class Continue(Message, tag=True):
    """Run the pending steps."""


class StepResult(Message, omit_defaults=True):
    """`report` is what the planner was shown, and `result` is the whole."""

    step: PlanStep
    """The step as it was planned."""
    status: StepStatus
    """`done`, `failed`, `skipped` if a step that it needed failed, or `pending` if it never
    started.
    """
    report: str = ""
    """The first `max_report_chars` of its result or error, as text."""
    irreversible: bool = False
    """Whether it began an action that cannot be undone."""
    result: Any = None
    """What the target returned, as JSON values, or `None` if it raised or did not run."""


class StepReport(Message, omit_defaults=True):
    """A step as the planner sees it. `cut` says where the rest of a long result is."""

    step: PlanStep
    status: StepStatus
    report: str = ""
    cut: str = ""
    irreversible: bool = False


class Situation(Message, omit_defaults=True, kw_only=True):
    """What changes most often comes last, since providers cache the start of a request."""

    input: Any
    steps: tuple[StepReport, ...]
    claim_rejected: str = ""
    note: str = ""
    steps_left: int
    revisions_left: int


class PlanOutcome(Outcome):
    """`plans` holds the first plan and each revision, and `results` every step that was planned."""

    plans: tuple[Plan, ...]
    """The first plan, and then each revision."""
    results: tuple[StepResult, ...]
    """The steps in the order in which they ended, and then those that were still pending."""


def new_steps(plan: Plan, finished: Mapping[str, StepResult | StepReport]) -> list[PlanStep]:
    """The steps of `plan` that have yet to run. A revision often restates finished ones."""
    return [s for s in plan.steps if s.id not in finished or finished[s.id].step != s]


def problems(plan: Plan, now: Situation, targets: Mapping[str, Tool]) -> Iterator[str]:
    """Why `plan` cannot be run, in sentences that go back to the planner's model."""
    finished = {known.step.id: known for known in now.steps if known.status == "done"}
    steps = new_steps(plan, finished)
    ids = [step.id for step in steps]
    if not steps:
        yield "All of these steps are done already. Finish, or plan new ones."
    if len(steps) > now.steps_left:
        yield f"The plan has {len(steps)} new steps, and only {now.steps_left} may still run."
        return
    for step in steps:
        if step.id == INPUT or step.id in finished or ids.count(step.id) > 1:
            yield f"{step.id}: that id is taken. Choose another."
        for known in now.steps:
            same = (known.step.target, known.step.params) == (step.target, step.params)
            if same and known.irreversible:
                yield f"{step.id}: it repeats {known.step.id}, which cannot be undone."
        for unknown in sorted(step.needs - {*ids, *finished}):
            yield (
                f"{step.id}: {unknown!r} is neither a step of this plan nor one that is done. "
                "A reference is written as {{step.field.0}}."
            )
        for path in references(step.params):
            try:
                if path.partition(".")[0] == INPUT:
                    look_up(path, {INPUT: now.input})
            except MissingPath as missing:
                yield f"{step.id}: {missing}"
        if step.target not in targets:
            yield f"{step.id}: there is no target {step.target!r}. Use: {', '.join(targets)}."
        else:
            yield from _wrong_parameters(step, targets[step.target])
    try:
        TopologicalSorter({step.id: sorted(step.needs) for step in steps}).prepare()
    except CycleError as cycle:
        yield f"These steps wait for each other: {' → '.join(cycle.args[1])}."


def _wrong_parameters(step: PlanStep, target: Tool) -> Iterator[str]:
    """A value that a reference supplies is checked when the step runs."""
    for error in validator_for(target.schema).iter_errors(step.params):
        of_shape = error.validator in ("required", "additionalProperties", "type")
        open_question = any(references(error.instance)) and not of_shape
        if not (is_lone(error.instance) or open_question):
            yield f"{step.id}: {error.message[:200]} at `{error.json_path}`."
