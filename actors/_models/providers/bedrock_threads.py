"""A thread for each Bedrock call, which stops when its caller does.

boto3 blocks, so Strands streams in the running loop's default executor. That has a handful of
threads, belongs to the host, and runs whatever is queued even after a cancellation. So Strands'
stream runs on a loop of our own, whose executor starts a thread at once.
"""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import aclosing, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


class _CallControl:
    """Lets the caller abandon a call that another thread is making."""

    def __init__(self) -> None:
        self._abandoned = False
        self._response: Any = None
        self._lock = threading.Lock()

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            if self._response is not None:
                # This wakes the thread from its read. It raises if the response has ended already.
                with suppress(OSError, RuntimeError, ValueError):
                    self._response.shutdown()

    def proceed(self, response: Any = None) -> None:
        """Called by the thread before it sends, and before it reads `response`."""
        with self._lock:
            self._response = response
            if self._abandoned:
                raise CancelledError

    def release(self) -> None:
        """Called by the thread as it ends, since Strands leaves a failed stream open."""
        with self._lock:
            if self._response is not None:
                self._response.close()


_CALL: ContextVar[_CallControl] = ContextVar("weir.bedrock_call")


def obey_cancellation(client: Any) -> None:
    """Make a boto3 client send nothing, and read no further, for an abandoned call."""
    client.meta.events.register("before-send.bedrock-runtime.*", _check_in)
    client.meta.events.register("after-call.bedrock-runtime.ConverseStream", _check_in)


async def in_own_thread(source: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """The items of `source`, which runs on the background loop until this generator is closed."""
    caller, call = asyncio.get_running_loop(), _CallControl()
    # The reader's own limit on a response bounds this queue, since closing ends the source.
    queue: asyncio.Queue[tuple[T] | None] = asyncio.Queue()

    def deliver(item: tuple[T] | None) -> None:
        with suppress(RuntimeError):  # the caller's loop has closed
            caller.call_soon_threadsafe(queue.put_nowait, item)

    async def pump() -> None:
        _CALL.set(call)
        async with aclosing(source):
            async for item in source:
                deliver((item,))

    pumping = asyncio.run_coroutine_threadsafe(pump(), _background_loop(os.getpid()))
    pumping.add_done_callback(lambda _: deliver(None))
    try:
        while item := await queue.get():
            yield item[0]
        pumping.result()
    finally:
        call.abandon()
        pumping.cancel()


def _check_in(http_response: Any = None, **_: Any) -> None:
    if call := _CALL.get(None):
        call.proceed(None if http_response is None else http_response.raw)


class _ThreadEach(ThreadPoolExecutor):
    """Daemon threads, so that a call still waiting for Bedrock never holds up the exit."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        call = _CALL.get()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    try:
                        result = fn(*args, **kwargs)
                    finally:
                        call.release()  # before a retry can begin, whose response this would close
                    future.set_result(result)
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, name="weir-bedrock-call", daemon=True).start()
        return future


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """The loop for Bedrock's calls. Each process has its own, as a fork inherits no thread."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_ThreadEach())
    threading.Thread(target=loop.run_forever, name="weir-bedrock", daemon=True).start()
    return loop
