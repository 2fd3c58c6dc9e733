"""Planner and executors: one actor keeps the plan, and throwaway ones do the steps."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Unpack

import msgspec
from msgspec import Meta

from weir.bus import Actor, Boundary, Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema

from ..._agent.llm import AgentOptions, llm
from ..._limits import AgentLimits, require_positive
from ..._replies import FindingsReport, GiveUp, Outcome, Report, Text
from ..._tools.toolbox import Tools
from .._steps import Done
from .._verify import PROBLEM_BYTES, Verifier, Verify
from .execution import Execution, Terms
from .findings import GOAL_BYTES
from .messages import NextStep, Progress, Step

_STEP_BYTES = 2_000
_LOCATED_BYTES = 6_000  # room for a browser's view of its page
_DECISION_BYTES = 4_000
_NOTE_BYTES = 1_000
_REFERENCE_BYTES = 80  # an artifact's id and size, with the field names around them
_ATTEMPT_BYTES = 250  # an attempt's field names, its stop and what it says of findings

_PLANNER = """\
Plan the task one step at a time. A step's executor sees only your goal, so put every name, \
number and limit in it. It reports briefly, and can save long findings for later steps and the \
answer."""

_EXECUTOR = """\
Do only `goal`, one step of a larger task. `position` is where things stand, and any `findings` \
are what earlier steps saved. Nobody can answer a question, so if the goal cannot be reached as it \
is written, stop, and reply with ok=false and the reason. In your summary, give the exact names, \
numbers and ids that the next step will need, and say what you have changed, also after a \
failure."""
_REPORT = "The planner sees only `summary`. Put longer facts worth keeping in `findings`."


def planner(
    name: str,
    instructions: str,
    *,
    tools: Tools = (),
    executor: Actor[Step, Report] | Actor[Step, FindingsReport] | str = "",
    locate: Callable[[Context], Awaitable[str]] | None = None,
    verify: Verify | None = None,
    max_steps: int = 12,
    max_false_claims: int = 3,
    max_report_chars: int = 300,
    max_findings_chars: int = 8_000,
    max_request_bytes: int = 4_000,
    description: str = "",
    **options: Unpack[AgentOptions],
) -> Actor[Text, Outcome]:
    """Build an actor in which a planner picks each step, and a fresh executor carries it out.

    The planner has no tools, and sees only a short report of each step. An executor's longer
    findings go to later executors and to the answer, and the planner cannot read them. The two
    agents are named `<name>.planner` and `<name>.executor`. The reply is an `Outcome`. If the
    planner's own model fails, the caller gets `AgentStopped`.

    Args:
        name: The actor's name.
        instructions: The planner's instructions.
        tools: The executor's tools. They cannot be given if `executor` is an actor.
        executor: The instructions for an agent with `tools`, or an actor that takes a `Step` and
            replies with a `Report` or a `FindingsReport`.
        locate: An async function `locate(ctx)` that tells each executor where things stand, such as
            `WebBrowser.where`. It runs as a read-only step. With `None`, an executor gets the last
            report instead.
        verify: An async function `verify(task, claim, ctx)` that tests a claim to be done against
            real state. It returns what is wrong, or `None`, and runs as a read-only step. Without
            it, every claim is accepted.
        max_steps: The most steps. A run that needs more ends as `step_budget`.
        max_false_claims: The run ends as `failed_verification` once `verify` has rejected this many
            claims.
        max_report_chars: The longest report of one step, in characters.
        max_findings_chars: The longest findings of one step, in characters.
        max_request_bytes: The cap on the task, in bytes.
        description: What the actor does, for a model that can call it.
        **options: The options of both agents, as for `llm`.
    """
    require_positive("max_steps", max_steps)
    require_positive("max_report_chars", max_report_chars)
    require_positive("max_findings_chars", max_findings_chars)
    verifier = Verifier(verify, max_false_claims)
    if not isinstance(executor, str) and tools:
        raise ConfigError(
            f"{name} has both tools and an executor actor. Give the tools to that actor instead."
        )
    # A character takes at most four bytes, so the limits in characters are reached before these.
    report_bytes, findings_bytes = 4 * max_report_chars + 30, 4 * max_findings_chars
    worker: Actor[Step, Any]
    position_bytes: int | None
    if isinstance(executor, str):
        report_bytes += findings_bytes + len(',"findings":""')
        position_bytes = _LOCATED_BYTES if locate else _STEP_BYTES
        steps: Boundary[Step, Report] = Boundary(
            Step,
            _report_type(max_report_chars, max_findings_chars),
            max_request_bytes=position_bytes + max_steps * (GOAL_BYTES + _REFERENCE_BYTES),
            max_reply_bytes=report_bytes,
        )
        worker = llm(
            f"{name}.executor", steps, f"{_EXECUTOR}\n\n{executor}", tools=tools, **options
        )
    else:
        worker, position_bytes = executor, None  # its own boundary clips it
        report_bytes += _REFERENCE_BYTES * ("spill" in Schema(worker.boundary.reply).marks)
    attempt_bytes = _DECISION_BYTES + 6 * max_report_chars + _ATTEMPT_BYTES
    fixed_bytes = max_request_bytes + _DECISION_BYTES + PROBLEM_BYTES + _NOTE_BYTES
    decisions: Boundary[Progress, NextStep | Done | GiveUp] = Boundary(
        Progress,
        NextStep | Done | GiveUp,
        max_request_bytes=fixed_bytes + max_steps * attempt_bytes,
        max_reply_bytes=_DECISION_BYTES,
    )
    decider = llm(f"{name}.planner", decisions, f"{_PLANNER}\n\n{instructions}", **options)
    terms = Terms(
        decider,
        worker,
        locate,
        verifier,
        max_steps,
        max_report_chars,
        max_findings_chars,
        position_bytes,
        (options.get("limits") or AgentLimits()).max_bad_replies,
    )

    async def run(task: Text, ctx: Context) -> Outcome:
        return await Execution(terms, task.text, ctx).run()

    answer_bytes = _DECISION_BYTES + 100 + findings_bytes
    boundary = Boundary(
        Text, Outcome, max_request_bytes=max_request_bytes, max_reply_bytes=answer_bytes
    )
    edge = worker.capped(max_reply_bytes=min(report_bytes, worker.boundary.max_reply_bytes))
    return Actor(name, boundary, run, calls=[decider, edge], description=description)


def _report_type(max_report_chars: int, max_findings_chars: int) -> Any:
    """The executor's reply type, with the limits in its schema.

    Its findings are a plain string, since the longer schema of a `Spillable` would be paid for on
    every model call.
    """
    fields: list[Any] = [
        ("summary", Annotated[str, Meta(max_length=max_report_chars)]),
        ("findings", Annotated[str, Meta(max_length=max_findings_chars)], ""),
    ]
    return msgspec.defstruct(
        "Report",
        fields,
        bases=(FindingsReport,),
        namespace={"__doc__": _REPORT},
        omit_defaults=True,
    )
