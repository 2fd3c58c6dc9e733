"""A simulated model: rules in place of an LLM, behind the same interface.

Each decision is a function of the prompt alone. It cannot see the shop and remembers nothing, so
what is missing from its context is really lost to it.
"""

from weir.actors.testing import Prompt, ScriptedModel

from . import leads, snapshots, workers
from .context import Move, Sight
from .tasks import NOT_UNDERSTOOD

# The simulated model works out its role from the tools that it is offered. The first match wins.
_PARTS = (
    ({"reply_next_step"}, leads.plan_next_step),
    ({"reply_plan"}, leads.plan_in_parallel),
    ({"finder", "buyer"}, leads.supervise),
    ({"list_orders"}, workers.answer_about_orders),
    ({"open_url", "reply_hand_back"}, workers.sell),
    ({"open_url", "reply_handoff"}, workers.take_the_baton),
    ({"open_url", "reply_wanted"}, workers.fill_the_cart),
    ({"open_url", "reply_found"}, workers.look_up),
    ({"open_url", "reply"}, workers.execute),
    ({"open_url"}, workers.work_alone),
)


def simulated_model(*, record: bool = False) -> ScriptedModel:
    """Make the simulated model behind `--model sim`, which shops by fixed rules and is no LLM.

    It understands simple tasks for the demo shop, such as "Buy 2 mugs and a kettle under $70", and
    decides from its prompt alone.

    Args:
        record: Whether it keeps each prompt that it is sent, in `prompts`.
    """
    return ScriptedModel(then=simulated_shopper, model_id="simulated-shopper", record=record)


def simulated_shopper(prompt: Prompt) -> Move:
    sight = Sight.of(prompt)
    if not sight.request:
        return "The simulated shopper has no task in its context."
    if "fill_secret" in prompt.tools:
        return snapshots.in_a_real_browser(_play, sight)
    return _play(sight)


def _play(sight: Sight) -> Move:
    prompt = sight.prompt
    for tools, part in _PARTS:
        if tools <= prompt.tools.keys():
            return part(sight)
    if "max_price" in sight.reply_fields:
        return leads.read_the_limit(sight)
    if "- sales:" in prompt.instructions:
        return leads.route(sight)
    return NOT_UNDERSTOOD
