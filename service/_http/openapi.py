"""The API's description, with the request and the reply of the actor's own boundary."""

from importlib.metadata import version
from typing import Any

import msgspec

from weir.bus import Actor, Question
from weir.bus._internal import reply_schema
from weir.bus.lowlevel import Schema

from .._commands.records import Problem, State
from .._history import MAX_PAGE, MESSAGES_CURSOR, SESSIONS_CURSOR, Exchange, SessionSummary
from .bodies import MAX_KEY_CHARS, MAX_WAIT_S, Answer, Send, Start

_AT = "#/components/schemas/"
_PDF = "application/pdf"
_REFUSALS = {
    401: "The credentials are missing or wrong.",
    403: "The origin, the host, a pin, the budget or this caller's answer is not allowed.",
    404: "The caller has no such session, message or pending question.",
    409: "The idempotency key is spent, or the session as it stands does not allow this.",
    413: "The body is over its cap.",
    415: "The body is not declared as JSON.",
    422: "Something is off its schema. `path` names the field.",
    429: "The service is overloaded. Retry-After says when to try again.",
    503: "The service is stopping, or cannot reach its journal or Temporal.",
}


def document(actor: Actor[Any, Any], *, bearer: bool) -> dict[str, Any]:
    text, count = {"type": "string"}, {"type": "integer", "minimum": 0}
    session, question = (_parameter(name, "path", text) for name in ("session", "question"))
    message = _parameter("message", "path", {**count, "minimum": 1})
    wait = _parameter("wait", "query", {"type": "number", "minimum": 0, "maximum": MAX_WAIT_S})
    wait["description"] = "Seconds to wait for the message to end, or to need a person."
    key = _parameter("Idempotency-Key", "header", {**text, "maxLength": MAX_KEY_CHARS})
    last = _parameter("Last-Event-ID", "header", count)
    state = {"200": _response("How the message stands.", _ref("State"))}
    posted = {**state, "202": _response("It is queued or running.", _ref("State"))}
    stream = {
        "200": {"description": "Events, and last a State.", "content": {"text/event-stream": {}}},
        "204": {"description": "The session is at rest, and the caller has seen it all."},
    }
    run = {"200": {"description": "AG-UI's events.", "content": {"text/event-stream": {}}}}
    pending = _object(questions={"type": "array", "items": _ref("Question")})
    listed = {"200": _response("Those that the caller can answer.", pending)}
    sessions = _page("The last to change is first.", "SessionSummary")
    messages = _page("The oldest is first.", "Exchange")
    erased = {"204": {"description": "It has been erased."}}
    well = {"200": _response("It is.", _object(ok={"type": "boolean"}))}
    one = "/sessions/{session}"
    said, asked = f"{one}/messages", f"{one}/questions/{{question}}"
    file, attached = _parameter("id", "path", text), f"{said}/{{message}}/attachments/{{id}}"
    content = {"200": {"description": "Its bytes.", "content": {"image/*": {}, _PDF: {}}}}
    operations: list[tuple[str, str, str, list[Any], str | None, Any]] = [
        ("post", "/sessions", "start", [key, wait], "Start", posted),
        ("get", one, "getSession", [session, wait], None, state),
        ("post", said, "send", [session, key, wait], "Send", posted),
        ("get", f"{said}/{{message}}", "getMessage", [session, message, wait], None, state),
        ("get", f"{one}/events", "streamEvents", [session, last], None, stream),
        ("post", f"{one}/cancel", "cancel", [session, wait], None, posted),
        ("post", asked, "answer", [session, question, wait], "Answer", posted),
        ("get", "/sessions", "listSessions", _paging(SESSIONS_CURSOR), None, sessions),
        ("delete", one, "deleteSession", [session], None, erased),
        ("get", said, "listMessages", [session, *_paging(MESSAGES_CURSOR)], None, messages),
        ("post", f"{said}/{{message}}/restart", "restart", [session, message, wait], None, posted),
        ("get", attached, "getAttachment", [session, message, file], None, content),
        ("get", "/questions", "listQuestions", [], None, listed),
        ("post", "/ag-ui", "runAgUi", [], "RunAgentInput", run),
        ("get", "/healthz", "isAlive", [], None, well),
        ("get", "/readyz", "isReady", [], None, well),
    ]
    refusals = {str(code): _response(why, _ref("Refusal")) for code, why in _REFUSALS.items()}
    paths: dict[str, Any] = {}
    for method, path, name, parameters, body, responses in operations:
        operation: dict[str, Any] = {"operationId": name, "parameters": parameters}
        operation |= {"requestBody": {"required": True, **_content(_ref(body))}} if body else {}
        operation |= {"security": [{"token": []}]} if bearer and responses is not well else {}
        paths.setdefault(path, {})[method] = {**operation, "responses": {**responses, **refusals}}
    schemes = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}} if bearer else {}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": actor.name,
            "description": actor.description,
            "version": version("weir-agents"),
        },
        "paths": paths,
        "components": {"schemas": _schemas(actor), **schemes},
    }


def _schemas(actor: Actor[Any, Any]) -> dict[str, Any]:
    """The schemas. The app's types get a prefix, since it may have its own State or Question."""
    ours = (Start, Send, Answer, State, Problem, Question, SessionSummary, Exchange)
    _, schemas = msgspec.json.schema_components(ours, ref_template=_AT + "{name}")
    request = _moved(Schema(actor.boundary.request).json_schema(), "Request.", schemas)
    reply = _moved(reply_schema(actor), "Reply.", schemas)
    cap = f"Up to {actor.boundary.max_request_bytes:,} bytes, as compact JSON."
    for name in ("Start", "Send"):
        schemas[name]["properties"]["request"] = {**request, "description": cap}
    for name in ("State", "Exchange"):
        schemas[name]["properties"]["reply"] = {"anyOf": [reply, {"type": "null"}]}
    # A placeholder need not fit the schema of the secret that it stands for.
    for name in ("SessionSummary", "Exchange"):
        schemas[name]["properties"]["request"] = {"description": "As sent, but for secrets."}
    schemas["RunAgentInput"] = _run_agent_input()
    return {**schemas, "Refusal": _object(error=_ref("Problem"))}


def _run_agent_input() -> dict[str, Any]:
    """Only the required fields of AG-UI's input, since the protocol publishes a full schema."""
    id, anything = {"type": "string", "minLength": 1}, {"type": ["string", "array"]}
    said = _object(id=id, role={"const": "user"}, content=anything)
    messages = {"type": "array", "items": {"anyOf": [said, _object(id=id, role=id)]}}
    return {**_object(threadId=id, runId=id, messages=messages), "description": "See AG-UI 1.0."}


def _moved(schema: dict[str, Any], prefix: str, into: dict[str, Any]) -> dict[str, Any]:
    text = msgspec.json.encode(schema).replace(b'"#/$defs/', f'"{_AT}{prefix}'.encode())
    moved: dict[str, Any] = msgspec.json.decode(text)
    into |= {prefix + name: definition for name, definition in moved.pop("$defs", {}).items()}
    return moved


def _parameter(name: str, place: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "in": place, "required": place == "path", "schema": schema}


def _paging(cursor: str) -> list[dict[str, Any]]:
    return [
        _parameter("cursor", "query", {"type": "string", "pattern": f"^{cursor}$"}),
        _parameter("limit", "query", {"type": "integer", "minimum": 1, "maximum": MAX_PAGE}),
    ]


def _page(order: str, item: str) -> dict[str, Any]:
    page = _object(items={"type": "array", "items": _ref(item)}, next={"type": ["string", "null"]})
    return {"200": _response(f"{order} `next` is the cursor of the next page, if any.", page)}


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, **_content(schema)}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _object(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": _AT + name}
