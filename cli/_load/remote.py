"""One session of a load test, on a `weir serve`."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import anyio
import httpx
import msgspec

from weir.actors import as_text
from weir.actors.events import ModelCall, PartialReply, Token, ToolCall
from weir.bus import Question
from weir.bus._internal import typed_reply
from weir.bus.errors import ConfigError
from weir.bus.events import Crossing, DeadLetter, Event, Handled, Missed
from weir.service import State
from weir.shopsite._shop_file import FiledShop

from .._app.models import is_on_this_machine
from .._app.target import Target
from .tally import Tally
from .tasks import Message
from .visit import Decision, Rest, Visit, kind_of

_EVENTS: dict[str, type[Event]] = {
    kind.__name__: kind
    for kind in (Crossing, DeadLetter, Handled, Missed, ModelCall, PartialReply, Token, ToolCall)
}
_QUIET_S = 60.0
_IDLE_S = 2.0  # well within the 5 s after which the server closes a connection
_MAX_RECONNECTS = 5


class Remote:
    """`shop` is the server's own file, if its orders are to be checked."""

    def __init__(self, target: Target, url: str, shop: Path | None) -> None:
        self.target, self.shop, self._url = target, shop, url
        token = "".join(os.environ.get("WEIR_TOKEN", "").split()[:1]).rpartition(":")[2]
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._certificates = httpx.create_ssl_context()

    def client(self) -> httpx.AsyncClient:
        """A client for one user. A shared pool would cost more CPU the more connections it held."""
        return httpx.AsyncClient(
            base_url=self._url,
            headers=self._headers,
            timeout=_QUIET_S,
            verify=self._certificates,
            limits=httpx.Limits(keepalive_expiry=_IDLE_S),
            trust_env=not is_on_this_machine(self._url),
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with self.client() as client:
                (await client.get("readyz", timeout=10)).raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            why = str(error).partition("\n")[0] or type(error).__name__
            raise ConfigError(
                f"No `weir serve` is ready at --url ({why}). Write it as http://127.0.0.1:8000."
            ) from None
        yield


class RemoteVisit(Visit):
    def __init__(self, remote: Remote, tally: Tally) -> None:
        super().__init__(tally)
        self._remote, self._target, self._client = remote, remote.target, remote.client()
        self._session: str | None = None
        self._last_event = "0"

    async def hold(self, converse: Callable[[], Awaitable[Rest]]) -> Rest:
        async with self._client:
            return await converse()

    async def send(self, message: Message) -> Rest:
        body = {"request": message.request}
        if self._session:
            return await self._post(f"sessions/{self._session}/messages", body, message)
        terms = {"pins": self._target.pins, "budget": self._target.budget}
        return await self._post("sessions", {**body, **terms}, message)

    async def decide(self, approval: Question, decision: Decision) -> Rest:
        path = f"sessions/{self._session}/questions/{quote(approval.id, safe='')}"
        return await self._post(path, {"decision": decision})

    async def _post(self, path: str, body: object, message: Message | None = None) -> Rest:
        target, headers = self._target, {"Content-Type": "application/json"}
        try:
            with anyio.fail_after(target.timeout or target.bus.limits.timeout):
                content = msgspec.json.encode(body)
                response = await self._client.post(path, content=content, headers=headers)
                if response.is_client_error:
                    return _refused(response, message)
                self._session = session = response.raise_for_status().json()["session"]
                state = await self._follow()
        except (httpx.HTTPError, TimeoutError) as error:
            return Rest(type(error).__name__, str(error))
        if (file := self._remote.shop) and not self.shop:
            if not await anyio.Path(file).is_file():
                raise ConfigError(f"There is no shop at {file}. Name the server's own file.")
            self.shop = FiledShop(file, session)
        return self._rest_of(state)

    async def _follow(self) -> State:
        path, state = f"sessions/{self._session}/events", None
        for attempt in range(_MAX_RECONNECTS):
            await anyio.sleep(attempt)
            headers = {"Last-Event-ID": self._last_event}
            with suppress(httpx.HTTPError):
                async with self._client.stream("GET", path, headers=headers) as response:
                    # Reading the stream to its end lets the next message reuse the connection.
                    async for id, name, data in _events(response.raise_for_status()):
                        self._last_event = id
                        if name == "State":
                            state = msgspec.json.decode(data, type=State)
                        elif kind := _EVENTS.get(name):
                            self.note(msgspec.json.decode(data, type=kind))
            if state:
                return state
        raise httpx.ReadError("The session's events kept breaking off.")

    def _rest_of(self, state: State) -> Rest:
        if state.error:
            return Rest(state.error.type, state.error.message)
        if state.status != "done":
            subjects = "; ".join(question.subject for question in state.questions)
            return Rest(state.status, subjects, state.questions)
        reply = typed_reply(self._target.actor, state.reply)
        return Rest(kind_of(reply), as_text(reply))


async def _events(response: httpx.Response) -> AsyncIterator[tuple[str, str, str]]:
    """Yield the id, name and data of each server-sent event.

    httpx's `aiter_lines` would also split at Unicode line breaks, which JSON text may hold.
    """
    rest, last = "", {"id": "0", "event": ""}
    async for text in response.aiter_text():
        *lines, rest = (rest + text).split("\n")
        for field, _, value in (line.partition(": ") for line in lines):
            if field == "data":
                yield last["id"], last["event"], value
            else:
                last[field] = value


def _refused(response: httpx.Response, message: Message | None) -> Rest:
    """Count a 4xx answer. A refused message ends the test, but an approval may have expired."""
    try:
        why = str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        why = f"The status is {response.status_code}."
    if response.status_code == 429:
        return Rest("shed", why)
    if message is None:
        return Rest("answer_refused", why)
    raise ConfigError(
        f"{message.source} is refused. {why} Name the server's app with --app or --pattern."
    )
