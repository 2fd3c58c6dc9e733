"""One agent with all the tools."""

from typing import Unpack

from weir.bus import Actor, Boundary, Context
from weir.bus.errors import ConfigError

from .._agent.llm import AgentOptions, llm
from .._limits import AgentLimits, stopped
from .._replies import GiveUp, Text
from .._tools.toolbox import Tools
from ._verify import Verifier, Verify


def loop(
    name: str,
    instructions: str,
    *,
    tools: Tools,
    verify: Verify | None = None,
    max_false_claims: int = 3,
    conversation: bool = False,
    description: str = "",
    **options: Unpack[AgentOptions],
) -> Actor[Text, Text | GiveUp]:
    """Build one agent for long tasks, which answers with `Text` or gives up with `GiveUp`.

    Its context stays within budget, and always holds the task and the irreversible actions.

    Args:
        name: The agent's name.
        instructions: Its system prompt.
        tools: The tools and actors that it can call.
        verify: An async function `verify(task, claim, ctx)` that tests each answer against real
            state. It returns what is wrong, which the model is told, or `None`. It runs as a
            read-only step. Without it, every answer is accepted.
        max_false_claims: After this many rejected answers to one request, the caller gets
            `AgentStopped` with the reason `failed_verification`. Each also counts as a bad reply,
            so `max_bad_replies` cannot be lower.
        conversation: Whether it remembers the session's earlier requests.
        description: What the agent does, for a model that can call it.
        **options: As for `llm`. Without `limits`, it has up to 100 turns.
    """
    verifier = Verifier(verify, max_false_claims)
    # The agent counts a false claim as a bad reply, so `max_bad_replies` must not be the lower
    # limit.
    refusals = max(AgentLimits.max_bad_replies, max_false_claims if verify else 0)
    limits = options.get("limits") or AgentLimits(max_turns=100, max_bad_replies=refusals)
    if verify and isinstance(limits, AgentLimits) and limits.max_bad_replies < max_false_claims:
        raise ConfigError(
            f"{name}: a false claim counts as a bad reply, so max_bad_replies="
            f"{limits.max_bad_replies} would stop it before max_false_claims={max_false_claims}. "
            "Raise max_bad_replies, or lower max_false_claims."
        )
    options["limits"] = limits

    async def check(task: Text, reply: Text | GiveUp, ctx: Context) -> str | None:
        rejection = isinstance(reply, Text) and await verifier.judge(task.text, reply.text, ctx)
        if not rejection:
            return None
        if rejection.final:
            detail = f"It made max_false_claims={max_false_claims}. The last was wrong because:"
            raise stopped(ctx, "failed_verification", f"{detail} {rejection.problem}")
        return (
            "Your answer was not sent. Do what is missing, correct the answer, or give up. "
            f"A check of the real state found: {rejection.problem}"
        )

    return llm(
        name,
        Boundary(Text, Text | GiveUp),
        instructions,
        tools=tools,
        conversation=conversation,
        description=description,
        check=check if verify else None,
        **options,
    )
