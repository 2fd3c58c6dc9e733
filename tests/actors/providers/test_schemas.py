"""Tools' schemas as each provider takes them."""

import pytest

from tests.actors.providers.support import call, every_service, served, tool_spec
from tests.actors.wire import Says

TEXT = {"type": "string"}
BY_ID = {"properties": {"id": TEXT, "kind": TEXT}, "required": ["kind", "id"]}
BY_URL = {"properties": {"url": TEXT, "kind": TEXT}, "required": ["kind", "url"]}
EITHER = {"oneOf": [{"$ref": "#/$defs/ById"}, BY_URL]}
ROOTS = {
    "a union": EITHER,
    "a union in an intersection": {"allOf": [EITHER], "not": {"required": ["id", "url"]}},
    "a reference to a union": {"$ref": "#/$defs/Either"},
}


def schema_sent(request):
    match request:
        case {"tools": [{"input_schema": sent} | {"parameters": sent}]}:
            return sent
        case {"tools": [{"function": {"parameters": sent}}]}:
            return sent
    return request["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]


@every_service
async def test_whatever_is_at_the_root_becomes_one_object_with_every_property(service):
    definitions = {"ById": BY_ID, "Either": EITHER}
    async with served(service, *[Says("ok")] * len(ROOTS)) as (model, server):
        for name, root in ROOTS.items():
            schema = {"type": "object", "properties": {}, "$defs": definitions, **root}
            await call(model, tools=[tool_spec(schema)])
            sent = schema_sent(server.requests[-1])
            assert sent.keys().isdisjoint({"oneOf", "allOf", "not", "$ref"}), name
            assert (list(sent["properties"]), sent["required"]) == (["id", "kind", "url"], ["kind"])


@pytest.mark.parametrize("service", ["anthropic", "gemini", "ollama"])
async def test_a_root_that_refers_to_a_recursive_object_has_its_properties(service):
    node = {"properties": {"next": {"$ref": "#/$defs/Node"}}, "anyOf": [{"$ref": "#/$defs/Node"}]}
    schema = {"type": "object", "properties": {}, "$ref": "#/$defs/Node", "$defs": {"Node": node}}
    async with served(service, Says("ok")) as (model, server):
        await call(model, tools=[tool_spec(schema)])
    assert list(schema_sent(server.requests[-1])["properties"]) == ["next"]
