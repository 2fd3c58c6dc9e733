"""The routes, each a few lines over `Service`."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from http import HTTPStatus
from itertools import starmap
from typing import Any

import anyio
from anyio.lowlevel import checkpoint
from msgspec import Raw
from opentelemetry import context as otel
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from weir.bus import CapExceeded, SchemaViolation, WeirError
from weir.bus.errors import ConfigError, JournalError, MissingExtra, NotFound, Overloaded
from weir.bus.lowlevel import encode

from .._commands.records import MAX_ANSWER_BYTES, Problem, State
from .._commands.terms import BadBody, Caller, Conflict, Forbidden
from .._core import Core
from .._privacy import JOURNAL_FAILED
from .._runners.protocol import logger
from .bodies import (
    MAX_WAIT_S,
    Answer,
    Send,
    Start,
    idempotency_key,
    number,
    paging,
    path_of,
    read,
    room_for_files,
)
from .guard import Guard, Unauthorized
from .openapi import document
from .responses import PRIVATE, as_file, as_json

Handler = Callable[[Request, Caller], Awaitable[Response]]

_STATUSES = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    CapExceeded: 413,
    SchemaViolation: 422,
    ConfigError: 422,
    Overloaded: 429,
}
_MAX_ID = 2**53
_AG_UI_HISTORY_BYTES = 4_000_000  # its clients send the earlier messages again with every run


def http_app(service: Core, guard: Guard, more: Sequence[Route]) -> Starlette:
    api = _Api(service, guard)

    def route(method: str, path: str, handler: Handler) -> Route:
        async def guarded(request: Request) -> Response:
            caller = await guard.caller_of(request)
            with _continuing_the_trace(request):
                return await handler(request, caller)

        return Route(path, guarded, methods=[method])

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with nullcontext() if service._opened else service:
            yield

    cors = Middleware(
        CORSMiddleware,
        allow_origins=guard.origins,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
        allow_credentials=True,
    )
    app = Starlette(
        routes=[
            route("POST", "/sessions", api.start),
            route("GET", "/sessions/{session}", api.state),
            route("POST", "/sessions/{session}/messages", api.send),
            route("GET", "/sessions/{session}/messages/{message}", api.state),
            route("GET", "/sessions/{session}/messages/{message}/attachments/{id}", api.attachment),
            route("GET", "/sessions/{session}/events", api.events),
            route("POST", "/sessions/{session}/cancel", api.cancel),
            route("POST", "/sessions/{session}/questions/{question}", api.answer),
            route("GET", "/sessions", api.sessions),
            route("DELETE", "/sessions/{session}", api.delete),
            route("GET", "/sessions/{session}/messages", api.messages),
            route("POST", "/sessions/{session}/messages/{message}/restart", api.restart),
            route("GET", "/questions", api.questions),
            route("POST", "/ag-ui", api.ag_ui),
            route("GET", "/openapi.json", api.openapi),
            Route("/healthz", api.health),
            Route("/readyz", api.readiness),
            *more,
        ],
        middleware=[cors] if guard.origins else [],
        exception_handlers={WeirError: _refuse, HTTPException: _refuse},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return app


class _Api:
    def __init__(self, service: Core, guard: Guard) -> None:
        self._service = service
        self._cap = service._actor.boundary.max_request_bytes
        takes_files = service._actor.boundary.attachments
        self._for_files = room_for_files(service._bus.limits) if takes_files else 0
        self._document = document(service._actor, bearer=guard.tokens is not None)

    async def start(self, request: Request, caller: Caller) -> Response:
        wait, key = _wait(request), idempotency_key(request)
        body = await read(request, Start, self._cap, self._for_files)
        state = await self._service.start(
            body.request,
            caller=caller,
            idempotency_key=key,
            pins=body.pins,
            budget=body.budget,
            attachments=body.files,
        )
        return await self._accepted(request, state, caller, wait)

    async def send(self, request: Request, caller: Caller) -> Response:
        wait, key = _wait(request), idempotency_key(request)
        body = await read(request, Send, self._cap, self._for_files)
        state = await self._service.send(
            _id(request), body.request, caller=caller, idempotency_key=key, attachments=body.files
        )
        return await self._accepted(request, state, caller, wait)

    async def answer(self, request: Request, caller: Caller) -> Response:
        wait, question = _wait(request), request.path_params["question"]
        body = await read(request, Answer, MAX_ANSWER_BYTES)
        state = await self._service.answer(
            _id(request), question, body.decision, body.value, note=body.note, caller=caller
        )
        return await self._accepted(request, state, caller, wait)

    async def cancel(self, request: Request, caller: Caller) -> Response:
        wait = _wait(request)
        state = await self._service.cancel(_id(request), caller=caller)
        return await self._accepted(request, state, caller, wait)

    async def restart(self, request: Request, caller: Caller) -> Response:
        wait = _wait(request)
        state = await self._service.restart(_id(request), _message(request), caller=caller)
        return await self._accepted(request, state, caller, wait)

    async def delete(self, request: Request, caller: Caller) -> Response:
        await self._service.delete(_id(request), caller=caller)
        return Response(status_code=204)

    async def sessions(self, request: Request, caller: Caller) -> Response:
        return as_json(await self._service.sessions(caller=caller, **paging(request)))

    async def messages(self, request: Request, caller: Caller) -> Response:
        return as_json(await self._service.messages(_id(request), caller=caller, **paging(request)))

    async def state(self, request: Request, caller: Caller) -> Response:
        message = _message(request) if "message" in request.path_params else None
        id, wait = _id(request), _wait(request)
        async with _while_connected(request) if wait else nullcontext():
            return as_json(await self._service.state(id, message, caller=caller, wait=wait))
        return Response(status_code=204)  # the client has disconnected

    async def attachment(self, request: Request, caller: Caller) -> Response:
        where = _id(request), _message(request), request.path_params["id"]
        return as_file(await self._service.attachment(*where, caller=caller))

    async def questions(self, request: Request, caller: Caller) -> Response:
        return as_json({"questions": await self._service.questions(caller=caller)})

    async def events(self, request: Request, caller: Caller) -> Response:
        after = int(number(request.headers.get("last-event-id"), "Last-Event-ID", _MAX_ID))
        batches = self._service._batches(_id(request), caller, after)
        if (first := await anext(batches, None)) is None:
            return Response(status_code=204)  # which tells an EventSource not to come back

        async def stream() -> AsyncIterator[bytes]:
            # Each read of the journal is one write. A disconnection is noticed between writes.
            yield b"".join(starmap(_frame, first))
            with suppress(WeirError):  # the client reconnects, and gets the error then
                async for batch in batches:
                    yield b"".join(starmap(_frame, batch))

        return _event_stream(stream())

    async def ag_ui(self, request: Request, caller: Caller) -> Response:
        try:
            from .._ag_ui.run import AgUiRun
        except ImportError as error:
            raise MissingExtra("serve", error) from None

        body = await read(request, Raw, self._cap, self._for_files + _AG_UI_HISTORY_BYTES)
        await (run := AgUiRun(self._service, body, caller)).begin()
        return _event_stream(run.frames())

    async def openapi(self, request: Request, caller: Caller) -> Response:
        return as_json({**self._document, "servers": [{"url": request.scope["root_path"] or "/"}]})

    async def health(self, request: Request) -> Response:
        return as_json({"ok": True})

    async def readiness(self, request: Request) -> Response:
        await self._service._check()
        return as_json({"ok": True})

    async def _accepted(
        self, request: Request, state: State, caller: Caller, wait: float
    ) -> Response:
        if wait:
            # An error here would look as if the command, which has been accepted, were refused.
            with suppress(WeirError):
                async with _while_connected(request):
                    id, message = state.session, state.message
                    state = await self._service.state(id, message, caller=caller, wait=wait)
        return as_json(state, 202 if state.status in ("queued", "running") else 200)


def _id(request: Request) -> str:
    return str(request.path_params["session"])


def _message(request: Request) -> int:
    if not re.fullmatch("[1-9][0-9]{0,14}", message := request.path_params["message"]):
        raise NotFound("There is no such message. They are numbered from 1.")
    return int(message)


@asynccontextmanager
async def _while_connected(request: Request) -> AsyncIterator[None]:
    """Cancel the block when the client disconnects. A task group would wrap the block's errors."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            await checkpoint()
        scope.cancel()

    with anyio.CancelScope() as scope:
        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()


def _wait(request: Request) -> float:
    return number(request.query_params.get("wait"), "wait", MAX_WAIT_S)


def _event_stream(frames: AsyncIterator[bytes] | AsyncIterator[str]) -> Response:
    headers = {**PRIVATE, "X-Accel-Buffering": "no"}
    return StreamingResponse(frames, media_type="text/event-stream", headers=headers)


def _frame(id: int, event: dict[str, Any] | State | None) -> bytes:
    if event is None:
        return b":\n\n"
    name = "State" if isinstance(event, State) else " ".join(str(event["event"]).split())
    return b"id: %d\nevent: %s\ndata: %s\n\n" % (id, name.encode(), encode(event))


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        kind = HTTPStatus(error.status_code).phrase.replace(" ", "")
        return as_json({"error": Problem(kind, error.detail)}, error.status_code, error.headers)
    text = str(error).encode(errors="replace").decode()
    if isinstance(error, JournalError):  # its text names the store
        logger.error("%s", error.__cause__ if text == JOURNAL_FAILED else text)
        text = JOURNAL_FAILED
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
    path = path_of(error) if isinstance(error, SchemaViolation) else ""
    kind = (SchemaViolation if isinstance(error, BadBody) else type(error)).__name__
    return as_json({"error": Problem(kind, text, path)}, status)


@contextmanager
def _continuing_the_trace(request: Request) -> Iterator[None]:
    """Continue the trace in the request's headers, unless the host's own middleware has done so."""
    if trace.get_current_span().get_span_context().is_valid:
        yield
        return
    token = otel.attach(TraceContextTextMapPropagator().extract(request.headers))
    try:
        yield
    finally:
        otel.detach(token)
