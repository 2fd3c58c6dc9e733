"""A model plans a graph of calls, code runs them in parallel, and the model reflects."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, Unpack

import msgspec
import pydantic
from typing_extensions import TypeForm, TypeVar

from weir.bus import Actor, Boundary, Context
from weir.bus.errors import ConfigError

from ..._agent.llm import AgentOptions, extensions_of, llm
from ..._limits import require_positive
from ..._replies import GiveUp, Text, as_request, as_text
from ..._tools.convert import tool
from ..._tools.tool import Tool
from ..._tools.toolbox import Toolbox, Tools
from .._steps import Done, by_name
from .._verify import PROBLEM_BYTES, Verifier, Verify
from .execution import Execution, Terms, limit_reached
from .plan import Continue, Plan, PlanOutcome, Situation, problems

Request = TypeVar("Request", default=Text)

_PLAN_BYTES = 16_000
_ENTRY_BYTES = 250  # a step's field names, its status and the pointer to its whole result
_NOTE_BYTES = 400

_PLANNER = """\
You plan calls, and code runs them in parallel and shows you each step's report. In `params`, \
{{step.field.0}} is part of an earlier step's result, and {{input.field}} part of the input. On \
its own, a reference keeps its type.

The targets:"""


def dag(
    name: str,
    instructions: str,
    *,
    targets: Tools,
    request: TypeForm[Request] = Text,  # type: ignore[assignment]
    answerer: Actor[Text, Any] | None = None,
    verify: Verify | None = None,
    reflect: Literal["batch", "end"] = "batch",
    concurrency: int = 8,
    max_steps: int = 20,
    max_plan_revisions: int = 3,
    max_false_claims: int = 3,
    max_report_chars: int = 300,
    max_request_bytes: int = 8_000,
    description: str = "",
    **options: Unpack[AgentOptions],
) -> Actor[Request, PlanOutcome]:
    """Build an actor in which a model plans calls, and code runs them in parallel.

    Each step starts when its inputs are ready, and the dependents of a failed step are skipped. The
    planning agent, `<name>.planner`, reflects on short reports of the steps. It then continues,
    revises the plan, finishes or gives up. The reply is a `PlanOutcome`. If the planner's own model
    fails, the caller gets `AgentStopped`.

    Args:
        name: The actor's name.
        instructions: The planner's instructions, which follow the list of targets in its prompt.
        targets: The tools and actors that a step can call.
        request: The type of the request. A plan refers to its fields as `{{input.field}}`.
        answerer: An actor to which a plan can put a question, under the target `ask`. With `None`,
            there is no such target.
        verify: An async function `verify(task, claim, ctx)` that tests a claim to be done against
            real state. It returns what is wrong, or `None`, and runs as a read-only step. Without
            it, every claim is accepted.
        reflect: With `"batch"`, the planner reflects after each batch of ready steps. With `"end"`,
            steps do not wait for their batch, and it reflects only after a failure and at the end.
        concurrency: The most steps that run at once.
        max_steps: The most steps that are started, over all plans. A run that needs more ends as
            `step_budget`.
        max_plan_revisions: The most plans after the first, which can be zero. A run that needs more
            ends as `revision_limit`.
        max_false_claims: The run ends as `failed_verification` once `verify` has rejected this many
            claims.
        max_report_chars: How many characters of each result the planner is shown. It can read the
            rest as an artifact.
        max_request_bytes: The cap on the request, in bytes.
        description: What the actor does, for a model that can call it.
        **options: The planner's options, as for `llm`.
    """
    require_positive("concurrency", concurrency)
    require_positive("max_steps", max_steps)
    if max_plan_revisions != 0:
        require_positive("max_plan_revisions", max_plan_revisions)
    require_positive("max_report_chars", max_report_chars)
    verifier = Verifier(verify, max_false_claims)
    if reflect not in ("batch", "end"):
        raise ConfigError(f"{name}: reflect is {reflect!r}. Use 'batch' or 'end'.")
    if answerer:
        about = f"Put a question, in `text`, to {answerer.description or answerer.name}."
        targets = [*targets, tool(answerer, name="ask", description=about)]
    toolbox = Toolbox(name, targets)
    if not toolbox.sources:
        _by_name(name, toolbox.fixed)

    async def menu(ctx: Context) -> str:
        listed = await toolbox.open(ctx)
        described = "\n".join(_describe(t) for t in listed.tools if t.name not in listed.withdrawn)
        return "\n\n".join([f"{_PLANNER}\n{described}", instructions, *listed.notes])

    async def targets_now(ctx: Context) -> dict[str, Tool]:
        return _by_name(name, (await toolbox.open(ctx)).tools)

    async def check(now: Situation, decision: object, ctx: Context) -> str | None:
        if isinstance(decision, Continue) and all(s.status != "pending" for s in now.steps):
            return "No step is pending. Send a plan, or finish."
        if isinstance(decision, Plan) and not limit_reached(now):
            named = await targets_now(ctx)
            return " ".join(dict.fromkeys(islice(problems(decision, now, named), 8)))
        return None

    history_bytes = (max_plan_revisions + 1) * (
        _PLAN_BYTES + max_steps * (6 * max_report_chars + _ENTRY_BYTES)
    )
    decisions: Boundary[Situation, Plan | Continue | Done | GiveUp] = Boundary(
        Situation,
        Plan | Continue | Done | GiveUp,
        max_request_bytes=max_request_bytes + history_bytes + PROBLEM_BYTES + _NOTE_BYTES,
        max_reply_bytes=_PLAN_BYTES,
    )
    planner = llm(f"{name}.planner", decisions, menu, check=check, **options)
    terms = Terms(
        planner,
        verifier,
        reflect == "batch",
        concurrency,
        max_steps,
        max_plan_revisions,
        max_report_chars,
    )

    async def run(task: Request, ctx: Context) -> PlanOutcome:
        hooks = extensions_of(options).for_plan(ctx, (await toolbox.open(ctx)).tools)
        async with hooks.around_plan(ctx.redact(as_request(ctx.hide_pins(task)))):
            return await Execution(terms, targets_now, hooks, task, ctx).run()

    results_bytes = max_steps * (max([Tool.max_bytes, *(t.max_bytes for t in toolbox.fixed)]) + 2)
    reply_bytes = _PLAN_BYTES + 2 * history_bytes + results_bytes
    return Actor(
        name,
        Boundary(
            request, PlanOutcome, max_request_bytes=max_request_bytes, max_reply_bytes=reply_bytes
        ),
        run,
        calls=[planner, *toolbox.callees],
        pins=toolbox.pins,
        effects=toolbox.effects,
        scopes=toolbox.scopes,
        steps=toolbox.steps,
        description=description,
    )


def _by_name(owner: str, targets: Sequence[Tool]) -> dict[str, Tool]:
    return by_name(owner, "target", ((target.name, target) for target in targets))


def _describe(target: Tool) -> str:
    described = f"- {target.name}: {target.description}\n  params: {as_text(target.schema)}"
    return described + _result_of(target.returns)


@lru_cache(maxsize=256)
def _result_of(returns: Any) -> str:
    try:
        return f"\n  result: {as_text(_schema_of(returns))}"
    except (TypeError, NameError, pydantic.PydanticUserError):  # the type has no schema
        return ""


def _schema_of(returns: Any) -> dict[str, Any]:
    """The JSON Schema of a target's result. Results use a pydantic model's names, not aliases."""
    try:
        return msgspec.json.schema(returns)
    except TypeError:  # msgspec cannot describe a pydantic model
        return pydantic.TypeAdapter(returns).json_schema(mode="serialization", by_alias=False)
