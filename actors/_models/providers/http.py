"""One call over HTTP, for every provider whose stream is read here and not by Strands."""

import copy
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    contextmanager,
    suppress,
)
from functools import partial
from typing import Any

import anyio
from strands.models import Model, ModelInfo
from strands.types.content import Messages
from strands.types.exceptions import ContextWindowOverflowException, ModelThrottledException
from strands.types.streaming import StreamEvent
from strands.types.tools import ToolSpec

from ..failures import StreamError, diagnose
from .lines import Lines
from .reader import Reader
from .request import Json, Quirk, Quirks, Request
from .settings import Tunable, applied, merged

Body = AbstractAsyncContextManager[AsyncIterator[bytes]]

_DRAIN_S = 1.0


class HttpModel(Tunable, Model):
    """A mixin that replaces `stream`. List it before Strands' class for the provider."""

    config: Any
    OVERFLOW_MESSAGES: Collection[str]

    def __init__(self, *args: Any, **config: Any) -> None:
        self._info: list[tuple[Json, ModelInfo]] = []  # a list, so that copies share it
        super().__init__(*args, **config)
        self._quirks = Quirks(self.quirks())

    @property
    def model_info(self) -> ModelInfo:
        """Cached, since Strands computes it for each use, at a quarter of a call's CPU time."""
        config = {**self.config, "cache_config": None}  # which changes from call to call
        if not self._info or self._info[0][0] != config:
            self._info[:] = [(config, super().model_info)]
        return self._info[0][1]

    @abstractmethod
    def fields(self) -> Json:
        """The settings, as this provider's fields."""

    @abstractmethod
    def quirks(self) -> list[Quirk]:
        """What servers that speak this protocol may ask for by rejecting a request."""

    @abstractmethod
    def request(
        self, messages: Messages, tools: list[ToolSpec], system: str | None, extras: Json
    ) -> Request:
        """Build the request. `extras` are the keyword arguments of `stream`."""

    @abstractmethod
    def post(self, request: Request) -> Body:
        """The body of the response. Entering raises if the status is an error."""

    @abstractmethod
    def reader(self, request: Request) -> Reader: ...

    def needs_strands(self, extras: Json) -> bool:
        """Whether the call uses a feature that only Strands' own `stream` has."""
        return False

    def config_with_settings(self) -> Json:
        """The settings as Strands' configuration, for the calls that Strands makes itself."""
        fields = applied({}, self.fields())
        params = {"extra_headers": fields.pop("extra_headers", {}), "extra_body": fields}
        return {**self.config, "params": merged(self.config.get("params") or {}, params)}

    async def stream(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> AsyncGenerator[StreamEvent, None]:
        if self.needs_strands(kwargs):
            events = self._strands().stream(messages, tool_specs, system_prompt, **kwargs)
        else:
            events = self._exchange(self.request(messages, tool_specs or [], system_prompt, kwargs))
        async with aclosing(events):
            async for event in events:
                yield event

    def structured_output(self, *args: Any, **kwargs: Any) -> AsyncGenerator[Json, None]:
        events: AsyncGenerator[Json, None] = self._strands().structured_output(*args, **kwargs)
        return events

    def _strands(self) -> Any:
        """Strands' own methods, on a copy whose configuration holds the settings."""
        plain = copy.copy(self)
        if self.settings:
            plain.config, plain.settings = self.config_with_settings(), {}
        return super(HttpModel, plain)

    async def _exchange(self, first: Request) -> AsyncGenerator[StreamEvent, None]:
        reader = self.reader(first)
        request: Request | None = first
        with _as_strands_errors(self.OVERFLOW_MESSAGES):
            # A reader can ask for a further request, and it limits how often it does so.
            while request:
                async with AsyncExitStack() as stack:
                    chunks = await self._quirks.send(request, partial(self._enter, stack))
                    lines = Lines()
                    async for chunk in chunks:
                        # An empty event says that the provider is alive, though it wrote nothing.
                        for event in _read(reader, lines.feed(chunk)) or [{}]:
                            yield event
                        if reader.complete:
                            await _drain(chunks)
                            break
                    last = _read(reader, lines.end())
                request = reader.end()
                for event in last + _read(reader, []):
                    yield event

    async def _enter(self, stack: AsyncExitStack, request: Request) -> AsyncIterator[bytes]:
        return await stack.enter_async_context(self.post(request))


def _read(reader: Reader, objects: list[Json]) -> list[Any]:
    for item in objects:
        try:
            reader.read(item)
        except (AttributeError, LookupError, TypeError) as error:
            raise StreamError(
                f"the stream holds an event of no known shape: {item!r:.200}"
            ) from error
    events, reader.events = reader.events, []
    return events


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Read a body to its end, so that its connection can be used again.

    The answer is complete by then, so a server that lingers or hangs up must not fail the call.
    """
    with anyio.move_on_after(_DRAIN_S), suppress(Exception):
        async for _ in chunks:
            pass


@contextmanager
def _as_strands_errors(overflow_phrases: Collection[str]) -> Iterator[None]:
    """Convert errors to the two on which a plain Strands agent retries or trims its history."""
    try:
        yield
    except Exception as error:
        diagnosis, words = diagnose(error), f"{getattr(error, 'code', '')} {error}".lower()
        if diagnosis.kind == "throttled" or diagnosis.status == 429 or "rate limit" in words:
            raise ModelThrottledException(str(error)) from error
        if diagnosis.kind == "overflow" or any(phrase in words for phrase in overflow_phrases):
            raise ContextWindowOverflowException(str(error)) from error
        raise
