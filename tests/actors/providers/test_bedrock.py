"""Bedrock's calls block a thread each, which must neither limit them nor outlive them."""

import threading
from contextvars import copy_context
from queue import SimpleQueue
from types import SimpleNamespace

import anyio

from tests.actors.providers.support import call, served, user
from tests.actors.wire import Breaks, Raw, Says
from weir.actors._models.providers.bedrock_threads import _CALL, _ThreadEach
from weir.cli._wire.bedrock import frame


def silent_until(over):
    yield frame("contentBlockDelta", {"delta": {"text": "x"}})
    over.wait()


async def reached(event):
    assert await anyio.to_thread.run_sync(event.wait, 30)


def calling_threads():
    return [thread for thread in threading.enumerate() if thread.name == "weir-bedrock-call"]


async def ended(threads):
    for thread in threads:
        await anyio.to_thread.run_sync(thread.join, 30)
        assert not thread.is_alive()


async def test_as_many_calls_run_at_once_as_are_made():
    everyone = threading.Barrier(60, timeout=30)

    def together():
        everyone.wait()
        return Says("ok")

    async with served("bedrock", together) as (model, server), anyio.create_task_group() as group:
        for _ in range(60):
            group.start_soon(call, model)
    assert len(server.requests) == 60


async def test_a_call_that_is_cancelled_before_it_is_sent_is_never_sent():
    prepared, cancelled = threading.Event(), threading.Event()

    def hold(**_):
        prepared.set()
        cancelled.wait(30)

    async with served("bedrock", Says("ok")) as (model, server):
        model.client.meta.events.register("before-call.bedrock-runtime.*", hold)
        async with anyio.create_task_group() as group:
            group.start_soon(call, model)
            await reached(prepared)
            group.cancel_scope.cancel()
        threads = calling_threads()
        cancelled.set()
        await ended(threads)
    assert threads
    assert server.requests == []


async def test_a_silent_stream_is_left_as_soon_as_its_reader_leaves():
    over = threading.Event()
    async with served("bedrock", Raw(silent_until(over))) as (model, _):
        try:
            stream = model.stream([user("Go.")])
            await anext(stream)
            threads = calling_threads()
            await stream.aclose()
            await ended(threads)
        finally:
            over.set()
    assert threads


async def test_an_answer_that_begins_after_the_cancellation_is_not_read():
    asked, cancelled, over = threading.Event(), threading.Event(), threading.Event()

    def late():
        asked.set()
        cancelled.wait(30)
        return Raw(silent_until(over))

    async with served("bedrock", late) as (model, _):
        async with anyio.create_task_group() as group:
            group.start_soon(call, model)
            await reached(asked)
            group.cancel_scope.cancel()
        threads = calling_threads()
        cancelled.set()
        try:
            await ended(threads)
        finally:
            over.set()
    assert threads


async def test_a_filter_that_breaks_off_the_stream_is_not_taken_for_a_cut():
    blocked = Breaks("validationException", "Output blocked by content filtering policy")
    async with served("bedrock", blocked) as (model, _):
        reply = await call(model)
    assert reply.stop == "content_filtered"
    assert reply.usage["totalTokens"] > 0


def test_a_thread_closes_its_response_before_a_retry_can_begin():
    order, go, context = SimpleQueue(), threading.Event(), copy_context()
    context.run(_CALL.set, SimpleNamespace(release=lambda: order.put("closed")))
    context.run(_ThreadEach().submit, go.wait).add_done_callback(lambda _: order.put("ended"))
    go.set()
    assert [order.get(), order.get()] == ["closed", "ended"]
