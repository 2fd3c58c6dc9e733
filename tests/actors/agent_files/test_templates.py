"""The third section: when it is a template, and when `---` is only a rule."""

import pytest

from tests.actors.agent_files.support import fields, first_prompt
from tests.support import TEXTS, ask
from weir.actors import Models, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus
from weir.bus.errors import ConfigError

TOPIC = "parameters: {topic: string}"


def instructions(prompt):
    return prompt.instructions.rpartition("\n\n")[0]


@pytest.mark.parametrize("front", ["id: poet", "parameters: {}\ntools: []\nskills: []"])
async def test_instruction_is_the_text_of_the_request(load, front, caplog):
    actor = load(front, "Rhyme.\n---\nA poem, please: {{ instruction }}")
    prompt = await first_prompt(actor, Text(r"on \1 and {{instruction}}"))
    assert prompt.texts == [r"A poem, please: on \1 and {{instruction}}"]
    assert (instructions(prompt), list(prompt.tools), caplog.messages) == ("Rhyme.", [], [])


async def test_every_field_reaches_the_model_and_no_secret_does(load):
    front = "parameters: {topic: string, tags: array, note: 'string?', key: secret, price: number}"
    actor = load(front, "Write.\n---\n{{topic}} {{tags}} ({{note}}) with {{key}}")
    prompt = await first_prompt(actor, fields(topic="Tides", tags=[1], key="hunter22", price=0))
    assert prompt.texts == ['Tides [1] () with <secret:key>\n\n{"price":0.0}']


async def test_rules_stay_on_their_own_sides(load):
    actor = load(TOPIC, "One.\n\n---\n\nTwo.\n---\nOn {{topic}}.\n---\nFor ${{topic}}.")
    prompt = await first_prompt(actor, fields(topic="5"))
    assert (instructions(prompt), prompt.texts) == ("One.\n\n---\n\nTwo.", ["On 5.\n---\nFor $5."])


@pytest.mark.parametrize(
    ("body", "reported"),
    [
        ("Write.\n---\nBe brief.", []),
        ("Write.\n---\nBegin each letter with Dear {{customer}}.", []),
        ("Write.\n---\nUse ${{ secrets.TOKEN }} and {{ item.price | money }}.", []),
        ("Write.\n---\nKeep {{topic}} and {{customer}} as they are.", ["{{customer}}"]),
        ("Write.\n---\nKeep `{{topic}}` as it is.", ["{{topic}}"]),
        ("Write.\n---\nLike this:\n~~~\n# {{topic}}\n~~~", ["{{topic}}"]),
        ("Like this:\n````\n```\n---\n```\n````\nKeep {{topic}}.", ["{{topic}}"]),
        ("Keep {{topic}}.\n---\nBe brief.", ["{{topic}}"]),
        ("Write.\n---\n{{topci}}", ["{{topci}}"]),
        ("Write.\n---\n{{instruction}}", ["{{instruction}}"]),
    ],
)
async def test_any_other_section_stays_in_the_instructions(load, left_out, body, reported):
    prompt = await first_prompt(load(TOPIC, body), fields(topic="Tides"))
    assert (instructions(prompt), prompt.texts) == (body, ['{"topic":"Tides"}'])
    assert list(left_out()) == reported


async def test_beside_required_a_placeholder_in_code_is_filled(load):
    actor = load("parameters: {code: {required: true}}", "Review.\n---\n```\n{{code}}\n```")
    assert (await first_prompt(actor, fields(code="x = 1"))).texts == ["```\nx = 1\n```"]


async def test_a_supervisor_and_its_subagent_each_have_their_own(load):
    helper = f"---\n{TOPIC}\n---\nHelp.\n---\nLook up {{{{topic}}}}."
    lead = load("subagents: b", "Lead.\n---\nTask: {{instruction}}", **{"b.md": helper})
    model = ScriptedModel(Call("b", {"topic": "tides"}), "High.", "Done.")
    await ask(lead, Text("go"), model)
    assert [prompt.texts[0] for prompt in model.prompts[:2]] == ["Task: go", "Look up tides."]


async def test_each_turn_of_a_conversation_is_worded(load):
    actor = load("conversation: true", "Chat.\n---\nUser says {{instruction}}")
    model = ScriptedModel(then="Yes.")
    async with Bus(actor).provide(Models(model)) as bus, bus.session() as session:
        for line in "ab":
            await session.ask(actor, Text(line))
    assert model.prompts[-1].texts == ["User says a", "User says b"]


async def test_a_planner_sees_the_wording_and_the_fields(load):
    actor = load(f"{TOPIC}\ntools: search\nplanning: true", "Plan.\n---\nStudy {{topic}}.")
    model = ScriptedModel(Call("reply_give_up", {"reason": "No."}))
    await ask(actor, fields(topic="tides"), model)
    assert model.prompts[0].texts[0].startswith('{"task":"Study tides.","input":{"topic":"tides"}')


async def test_from_python_the_wording_is_any_function():
    actor = llm("a", TEXTS, "Work.", prompt=lambda request: request.text.upper())
    assert (await first_prompt(actor)).texts == ["GO"]
    with pytest.raises(ConfigError, match="prompt is a function"):
        llm("a", TEXTS, "Work.", prompt="{{text}}")
