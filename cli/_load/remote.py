"""One session of a load test, on a `weir serve`."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx
import msgspec

from weir.actors import as_text
from weir.actors.events import ModelCall, ToolCall
from weir.bus._internal import typed_reply
from weir.bus.errors import ConfigError
from weir.bus.events import Crossing, Handled, Missed
from weir.service import State
from weir.shopsite._shop_file import FiledShop

from .._models import is_on_this_machine
from .._target import Target
from .local import kind_of
from .tally import Tally
from .tasks import Task

_EVENTS = {kind.__name__: kind for kind in (Crossing, Handled, Missed, ModelCall, ToolCall)}
_QUIET_S = 60.0
_MAX_RECONNECTS = 5


class Remote:
    """`shop` is the server's own file, if its orders are to be checked."""

    def __init__(self, target: Target, url: str, shop: Path | None) -> None:
        self.models: set[str] = set()
        self._target = target
        self._url = url
        self._shop = shop
        self._client: httpx.AsyncClient

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        token = "".join(os.environ.get("WEIR_TOKEN", "").split()[:1]).rpartition(":")[2]
        async with AsyncExitStack() as stack:
            try:
                self._client = httpx.AsyncClient(
                    base_url=self._url,
                    headers={"Authorization": f"Bearer {token}"} if token else {},
                    timeout=_QUIET_S,
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
                    trust_env=not is_on_this_machine(self._url),
                )
                await stack.enter_async_context(self._client)
                (await self._client.get("readyz", timeout=10)).raise_for_status()
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                why = str(error).partition("\n")[0] or type(error).__name__
                raise ConfigError(
                    f"No `weir serve` is ready at --url ({why}). Write it as http://127.0.0.1:8000."
                ) from None
            yield

    async def play(self, task: Task, due: float, tally: Tally) -> None:
        target, state = self._target, None
        body = {"request": task.request, "pins": target.pins, "budget": target.budget}
        tally.open_session()
        try:
            with anyio.fail_after(target.timeout or target.bus.limits.timeout):
                response = await self._client.post(
                    "sessions",
                    content=msgspec.json.encode(body),
                    headers={"Content-Type": "application/json"},
                )
                if response.status_code == 429:
                    tally.open -= 1
                    tally.shed_session(_refusal(response))
                    return
                if response.is_client_error:
                    raise ConfigError(
                        f"{task.source} is refused. {_refusal(response)} "
                        "Name the server's app with --app or --pattern."
                    )
                session = response.raise_for_status().json()["session"]
                state = await self._follow(session, tally)
            kind, text = self._outcome(state)
        except (httpx.HTTPError, TimeoutError) as error:
            kind, text = type(error).__name__, str(error)
        tally.end_session(kind, text, anyio.current_time() - due)
        if state and self._shop:
            if not await anyio.Path(self._shop).is_file():
                raise ConfigError(f"There is no shop at {self._shop}. Name the server's own file.")
            tally.judge(task.text, FiledShop(self._shop, state.session), kind)

    async def _follow(self, session: str, tally: Tally) -> State:
        last = {"id": "0", "event": ""}
        for attempt in range(_MAX_RECONNECTS):
            await anyio.sleep(attempt)
            headers = {"Last-Event-ID": last["id"]}
            with suppress(httpx.HTTPError):
                async with self._client.stream(
                    "GET", f"sessions/{session}/events", headers=headers
                ) as response:
                    async for field, value in _fields(response.raise_for_status()):
                        if field != "data":
                            last[field] = value
                        elif last["event"] == "State":
                            return msgspec.json.decode(value, type=State)
                        elif kind := _EVENTS.get(last["event"]):
                            self._count(msgspec.json.decode(value, type=kind), tally)
        raise httpx.ReadError("The session's events kept breaking off.")

    def _count(self, event: Any, tally: Tally) -> None:
        tally.add(event)
        if isinstance(event, ModelCall):
            self.models.add(event.model)

    def _outcome(self, state: State) -> tuple[str, str]:
        if state.error:
            return state.error.type, state.error.message
        if state.status != "done":
            return state.status, "; ".join(question.subject for question in state.questions)
        reply = typed_reply(self._target.actor, state.reply)
        return kind_of(reply), as_text(reply)


async def _fields(response: httpx.Response) -> AsyncIterator[tuple[str, str]]:
    """httpx's own lines also end at characters that JSON text may hold."""
    rest = ""
    async for text in response.aiter_text():
        *lines, rest = (rest + text).split("\n")
        for field, _, value in (line.partition(": ") for line in lines):
            yield field, value


def _refusal(response: httpx.Response) -> str:
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return f"The status is {response.status_code}."
