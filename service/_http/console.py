"""The console's page, and the routes that only that page uses. They can change with it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from weir.bus._internal import Changes
from weir.bus.errors import Diverged
from weir.bus.lowlevel import encode

from .._commands.records import MAX_ANSWER_BYTES
from .._commands.terms import Caller, Conflict
from .._console import app, listing
from .._console.console import Console
from .._console.page import page
from .._core import Core
from .bodies import Answer, Send, idempotency_key, number, paging, read, room_for_files
from .guard import Guard, Unauthorized
from .responses import PRIVATE, as_file, as_json

_INSTRUCTIONS_BYTES = 400_000
_MAX_TURN = 10**9


class Chat(Send):
    pins: dict[str, Any] = msgspec.field(default_factory=dict)


class ForkAt(msgspec.Struct, forbid_unknown_fields=True):
    at: int | str | None = None
    request: msgspec.Raw = msgspec.Raw(b"null")
    pins: dict[str, Any] = {}
    model: str | None = None
    instructions: dict[str, str] = {}


def console_routes(service: Core, guard: Guard) -> list[Route]:
    api, (html, policy) = _Api(service), page()

    def route(method: str, path: str, handler: Callable[..., Awaitable[Any]]) -> Route:
        async def guarded(request: Request) -> Response:
            answer = await handler(request, await guard.staff_of(request), **request.path_params)
            return answer if isinstance(answer, Response) else as_json(answer)

        return Route(f"/console/api/{path}", guarded, methods=[method])

    async def show_page(request: Request) -> Response:
        """The page needs no token, since it holds no data and is what asks the user for one."""
        with suppress(Unauthorized):
            await guard.staff_of(request)
        return HTMLResponse(html, headers=PRIVATE | {"Content-Security-Policy": policy})

    get, post = partial(route, "GET"), partial(route, "POST")
    return [
        Route("/console", RedirectResponse("console/")),
        Route("/console/", show_page),
        get("app", api.app),
        get("instructions", api.instructions),
        get("inbox", api.inbox),
        get("sessions", api.sessions),
        get("sessions/{id}", api.session),
        get("sessions/{id}/trace", api.trace),
        get("sessions/{id}/content", api.content),
        get("sessions/{id}/case", api.case),
        get("sessions/{id}/attachments/{attachment}", api.attachment),
        post("sessions", api.start),
        post("sessions/{id}/messages", api.send),
        post("sessions/{id}/cancel", api.cancel),
        post("sessions/{id}/questions/{question}", api.answer),
        post("sessions/{id}/fork", api.fork),
    ]


class _Api:
    def __init__(self, service: Core) -> None:
        self._service, self._bus, self._console = service, service._bus, Console(service)
        boundary = service._actor.boundary
        self._cap = boundary.max_request_bytes
        self._for_files = room_for_files(self._bus.limits) if boundary.attachments else 0

    async def app(self, request: Request, caller: Caller) -> Any:
        return app.describe(self._bus, self._service._terms.settable(caller)) | {
            "caller": caller.name
        }

    async def instructions(self, request: Request, caller: Caller) -> Any:
        name, id = request.query_params.get("agent", ""), request.query_params.get("session")
        fork = (await self._console.session(id, caller))["fork"] if id else None
        own = app.instructions_of(self._bus, name)
        return {"instructions": fork["instructions"].get(name, own) if fork else own}

    async def inbox(self, request: Request, caller: Caller) -> Any:
        return await self._console.inbox(caller)

    async def sessions(self, request: Request, caller: Caller) -> Any:
        (service := self._service)._require_open()
        status, query = (request.query_params.get(name, "") for name in ("status", "q"))
        given = {name: value for name, value in paging(request).items() if value != ""}
        return await listing.sessions(service._journal, service._actor.name, status, query, **given)

    async def session(self, request: Request, caller: Caller, id: str) -> Any:
        return await self._console.session(id, caller)

    async def trace(self, request: Request, caller: Caller, id: str) -> Any:
        first = number(request.query_params.get("from"), "from", _MAX_TURN)
        return await self._console.trace(id, int(first))

    async def content(self, request: Request, caller: Caller, id: str) -> Any:
        return {"facts": await self._console.content(id, request.query_params.get("path", ""))}

    async def case(self, request: Request, caller: Caller, id: str) -> Any:
        laid_out = msgspec.json.format(encode(await self._console.case(id)))  # for people to edit
        return as_json(msgspec.Raw(laid_out))

    async def attachment(self, request: Request, caller: Caller, id: str, attachment: str) -> Any:
        return as_file(await self._console.attachment(id, attachment))

    async def start(self, request: Request, caller: Caller) -> Any:
        key, body = idempotency_key(request), await read(request, Chat, self._cap, self._for_files)
        state = await self._console.start(body.request, caller, key, body.pins, body.files)
        return {"session": state.session}

    async def send(self, request: Request, caller: Caller, id: str) -> Any:
        key, body = idempotency_key(request), await read(request, Send, self._cap, self._for_files)
        await self._console.send(id, body.request, caller, key, body.files)
        return {"session": id}

    async def cancel(self, request: Request, caller: Caller, id: str) -> Any:
        await self._console.cancel(id, caller)
        return {"session": id}

    async def answer(self, request: Request, caller: Caller, id: str, question: str) -> Any:
        body = await read(request, Answer, MAX_ANSWER_BYTES)
        await self._console.answer(id, question, body.decision, body.value, body.note, caller)
        return {"session": id}

    async def fork(self, request: Request, caller: Caller, id: str) -> Any:
        key = idempotency_key(request)
        body = await read(request, ForkAt, self._cap + _INSTRUCTIONS_BYTES)
        other = None if bytes(body.request) == b"null" else body.request
        changes = Changes(body.at, other, body.pins, body.model, body.instructions, {})
        try:
            return {"session": await self._console.fork(id, changes, caller, key)}
        except Diverged as error:
            raise Conflict(str(error)) from None
