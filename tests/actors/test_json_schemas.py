"""The schemas of tools from outside: each draft, and the patterns of JavaScript and of Python."""

from copy import deepcopy

import pytest
from strands.tools.tools import PythonAgentTool

from tests.support import results_of
from weir.actors._tools.drafts import in_latest_draft
from weir.actors._tools.validation import flaw_in, validator_for
from weir.actors.testing import Call

NUMBER, TEXT = {"type": "number"}, {"type": "string"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
PAIR = {"items": [NUMBER, TEXT], "additionalItems": False}
CAPITALS = {"patternProperties": {r"^\p{Lu}": NUMBER}}

CASES = {
    "a tuple": ({**DRAFT_7, **PAIR}, [1, "a"], ["a", 1]),
    "a closed tuple, with no draft named": (PAIR, [1, "a"], [1, "a", 2]),
    "a pointer into a tuple": ({"items": [NUMBER, {"$ref": "#/items/0"}]}, [1, 2], [1, "a"]),
    "a tuple of 2020": ({"prefixItems": [NUMBER], "items": TEXT}, [1, "a"], [1, 2]),
    "an exclusive bound of draft 4": ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
    "an inclusive bound of draft 4": ({"maximum": 1, "exclusiveMaximum": False}, 1, 2),
    "names that need names": ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
    "names that need a schema": ({"dependencies": {"a": {"required": ["b"]}}}, {}, {"a": 1}),
    "an anchor of draft 4": (
        {"items": {"$ref": "#n"}, "definitions": {"n": {"id": "#n", **NUMBER}}},
        [1],
        ["a"],
    ),
    "what draft 7 ignores beside a reference": (
        {
            **DRAFT_7,
            "items": {"$ref": "#/definitions/n", "maximum": 1},
            "definitions": {"n": NUMBER},
        },
        [2],
        ["a"],
    ),
    "what 2020 enforces beside a reference": (
        {"items": {"$ref": "#/$defs/n", "maximum": 1}, "$defs": {"n": NUMBER}},
        [1],
        [2],
    ),
    "recursion of 2019": (
        {"$recursiveAnchor": True, "type": "array", "items": {"$recursiveRef": "#"}},
        [[]],
        [[1]],
    ),
    "required of draft 3": ({"properties": {"a": {"required": True}}}, {"a": 1}, {}),
    "types of draft 3": ({"type": ["null", {"divisibleBy": 2}], "disallow": "string"}, 4, 3),
    "extends of draft 3": ({"type": "any", "extends": NUMBER}, 1, "a"),
    "properties named like keywords": (
        {"properties": {"items": NUMBER, "description": TEXT, "dependencies": PAIR}},
        {"items": 1, "description": "a", "dependencies": [1, "a"]},
        {"description": 1},
    ),
    "notes of the wrong type": ({**NUMBER, "description": None, "examples": 1}, 1, "a"),
    "a Unicode class": ({"pattern": r"^\p{L}+$"}, "Ærø", "a1"),
    "a named group": ({"pattern": r"^(?<x>a|b)\k<x>$"}, "aa", "ab"),
    "a needless escape": ({"pattern": r"^(?<x>a)\_[^]$"}, "a_\n", "a_"),
    "Python's syntax": ({"pattern": r"(?i)\A(?P<x>a)\Z"}, "A", "ab"),
    "Python's letters": ({"pattern": r"^\w+$"}, "é", "-"),
    "a pattern for names": (CAPITALS, {"É": 1, "é": "a"}, {"É": "a"}),
    "no other names": ({**CAPITALS, "additionalProperties": False}, {"É": 1}, {"é": 1}),
    "no unevaluated names": ({**CAPITALS, "unevaluatedProperties": False}, {"É": 1}, {"é": 1}),
    "a pattern below a recursion": (
        {**DRAFT_7, "pattern": r"^\p{L}$", "items": {"$ref": "#"}},
        ["é"],
        ["1"],
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad"), CASES.values(), ids=CASES)
def test_a_schema_keeps_its_meaning_and_is_valid_in_the_latest_draft(schema, good, bad):
    given = deepcopy(schema)
    latest = in_latest_draft(given)
    assert (flaw_in(latest), given, in_latest_draft(latest)) == (None, schema, latest)
    assert [validator_for(latest).is_valid(value) for value in (good, bad)] == [True, False]


@pytest.mark.parametrize(
    ("member", "flaw"),
    [
        ({"type": "text"}, "at `$.properties.a.type`"),
        ({"pattern": "("}, "'(' is not a regular expression"),
        ({"patternProperties": {"[": {}}}, "'[' is not a regular expression"),
        ({"$ref": "#/$defs/gone"}, "'#/$defs/gone' leads nowhere"),
        ({"items": {"$ref": "other.json"}}, "'other.json' leads nowhere"),
        ("string", "'string' is not of type"),
    ],
)
def test_a_schema_that_no_draft_allows_has_its_flaw_named(member, flaw):
    assert flaw in flaw_in(in_latest_draft({"properties": {"a": member}}))


async def test_a_strands_tool_can_have_an_early_draft_and_an_enum_of_lists():
    def run(use, **_):
        return {"toolUseId": use["toolUseId"], "status": "success", "content": [{"text": "ran"}]}

    properties = {"at": {"type": "array", **PAIR}, "size": {"enum": [[1, 1], [2, 2]]}}
    schema = {**DRAFT_7, "type": "object", "properties": properties}
    spec = {"name": "mark", "description": "Mark.", "inputSchema": {"json": schema}}
    calls = Call("mark", {"at": [1, "a"], "size": [2, 2]}), Call("mark", {"at": [1, 2]})
    good, bad = await results_of([PythonAgentTool("mark", spec, run)], *calls)
    assert (good, "2 is not of type 'string' at `$.at[1]`" in bad) == ("ran", True)
