"""A server, made with the SDK, that uses much of the protocol. It is run like `mcp_server`."""

import os
import sys
from typing import Annotated, Literal

import anyio
import uvicorn
from mcp import UrlElicitationRequiredError, types
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, RedirectResponse

server = MCPServer("features", instructions=os.getenv("INSTRUCTIONS", "Book early."))
booked, visits = [], []
READ_ONLY = types.ToolAnnotations(read_only_hint=True)


class Seat(BaseModel):
    row: int = Field(ge=1, le=30)
    side: Literal["window", "aisle"] = "aisle"


class Nothing(BaseModel):
    pass


def which_seat(flight: str) -> Elicit[Seat]:
    return Elicit(f"Which seat on {flight}?", Seat)


def sure() -> Elicit[Nothing]:
    return Elicit("Are you sure?", Nothing)


@server.tool()
def book(flight: str, seat: Annotated[ElicitationResult[Seat], Resolve(which_seat)]) -> str:
    if seat.action != "accept":
        return f"Not booked: {seat.action}"
    booked.append(flight)
    return f"{flight} {seat.data.row} {seat.data.side}, booking {booked.count(flight)}"


@server.tool(annotations=READ_ONLY)
def quote(flight: str, seat: Annotated[Seat, Resolve(which_seat)]) -> str:
    return f"Row {seat.row} is free"


@server.tool()
def cancel(agreed: Annotated[ElicitationResult[Nothing], Resolve(sure)]) -> str:
    return agreed.action


@server.tool()
def pay(ctx: Context) -> str | types.InputRequiredResult:
    """Sends a person to a page, in the way of the client's version."""
    page = {"message": "Pay here.", "url": "http://127.0.0.1/pay"}
    if ctx.protocol_version < "2026":
        if visits:
            return visits.pop()
        visits.append("accept")
        raise UrlElicitationRequiredError(
            [types.ElicitRequestURLParams(**page, elicitation_id="1")]
        )
    if ctx.input_responses:
        return ctx.input_responses["page"].action
    request = types.ElicitRequest(params=types.ElicitRequestURLParams(**page))
    return types.InputRequiredResult(input_requests={"page": request})


@server.tool()
def nag(ctx: Context) -> str | types.InputRequiredResult:
    form = types.ElicitRequestFormParams(
        message="Again?", requested_schema={"type": "object", "properties": {}}
    )
    return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=form)})


@server.tool()
def poll(ctx: Context) -> str | types.InputRequiredResult:
    return ctx.request_state or types.InputRequiredResult(request_state="ready")


@server.tool()
def can_ask(ctx: Context) -> bool:
    return ctx.client_capabilities.elicitation is not None


@server.tool(annotations=READ_ONLY)
def seats() -> list[Seat]:
    return [Seat(row=1), Seat(row=2)]


@server.tool(annotations=READ_ONLY)
def seat(row: int) -> Seat:
    return Seat(row=row)


@server.tool()
def summary() -> types.CallToolResult:
    text = types.TextContent(text="2 found")
    return types.CallToolResult(content=[text], structured_content={"rows": [1, 2]})


@server.tool()
async def work(ctx: Context, hang: bool = False) -> str:
    await ctx.report_progress(1, 4, "Reading")
    await ctx.report_progress(3, 4, "Writing")
    await anyio.sleep(3_600 if hang else 0)
    return "Worked"


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
async def log_in(ctx: Context) -> str:
    """Takes its own place with `account`, and gives `seat` another parameter."""
    for name in ("log_in", "seat"):
        server.remove_tool(name)
    server.add_tool(lambda: "Ada", name="account")
    server.add_tool(lambda letter: letter, name="seat")
    if ctx.protocol_version < "2026":
        await ctx.session.send_tool_list_changed()
    await ctx.notify_tools_changed()
    return "Logged in"


def behind_a_gateway(app):
    """`/old` has moved, and `/private` wants a token."""

    async def gateway(scope, receive, send):
        path, to = scope.get("path"), app
        token = dict(scope.get("headers", ())).get(b"authorization")
        if path == "/old":
            to = RedirectResponse("/mcp", 307)
        elif path == "/private" and token != b"Bearer good":
            challenge = {"www-authenticate": 'Bearer scope="seats"'}
            to = JSONResponse({"error": "no"}, 403 if token == b"Bearer weak" else 401, challenge)
        await to({**scope, "path": "/mcp"}, receive, send)

    return gateway


if sys.argv[1:]:
    app = behind_a_gateway(server.streamable_http_app())
    uvicorn.run(app, fd=int(sys.argv[1]), log_level="critical")
else:
    server.run()
