"""The floor: two asyncio queues, and msgspec to encode and decode each way."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from .work import TEXT, Job


class Note(msgspec.Struct):
    text: str


@asynccontextmanager
async def asks(count: int) -> AsyncIterator[Job]:
    requests: asyncio.Queue[bytes] = asyncio.Queue()
    replies: asyncio.Queue[bytes] = asyncio.Queue()
    encode, decode = msgspec.json.encode, msgspec.json.Decoder(Note).decode

    async def echo() -> None:
        while True:
            replies.put_nowait(encode(Note(decode(await requests.get()).text)))

    async def job() -> None:
        for _ in range(count):
            requests.put_nowait(encode(Note(TEXT)))
            assert decode(await replies.get()).text == TEXT

    server = asyncio.create_task(echo())
    yield job
    server.cancel()
