"""The HTTP side: read each request of a connection, and write its answer at a given pace."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from http.client import responses as phrases

import msgspec

from .answers import Fails, require
from .anthropic import Anthropic
from .bedrock import Bedrock
from .chat import Chat
from .dialect import Dialect, Frames, Json, Request, encode
from .metronome import Metronome
from .ollama import Ollama
from .responses import Responses

_BY_PATH: dict[str, type[Dialect]] = {
    "completions": Chat,
    "responses": Responses,
    "messages": Anthropic,
    "chat": Ollama,
    "converse-stream": Bedrock,
}
_MAX_REQUEST_BYTES = 256 * 2**20
_MAX_WAIT_S = 7_200.0
_BACKLOG = 8_192


class Connection:
    """One client's connection. `late_s` is the furthest that its latest stream fell behind."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, metronome: Metronome
    ) -> None:
        self.late_s = 0.0
        self._reader, self._writer, self._metronome = reader, writer, metronome

    async def read(self) -> Request:
        async with asyncio.timeout(_MAX_WAIT_S):
            await self._writer.drain()
            head = await self._reader.readuntil(b"\r\n\r\n")
            first, *lines = head[:-4].decode("latin-1").split("\r\n")
            fields = (line.partition(":") for line in lines)
            headers = {name.lower(): value.strip() for name, _, value in fields}
            try:
                _, path, _ = first.split(" ")
                size = int(headers["content-length"])
                require(size <= _MAX_REQUEST_BYTES, "The request is too large.", 413)
                data = await self._reader.readexactly(size)
                return Request(path, headers, data, msgspec.json.decode(data, type=Json))
            except (KeyError, ValueError):
                raise Fails(400, "Post a JSON object, with its Content-Length.") from None

    def send(self, body: object, status: int = 200, headers: Mapping[str, str] = {}) -> None:
        data = encode(body)
        sized = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        self._writer.write(_head(status, {**sized, **headers}) + data)

    def refuse(self, dialect: Dialect, failure: Fails) -> None:
        named = {"x-amzn-ErrorType": failure.code} if failure.code else {}
        self.send(dialect.fails(failure), failure.status, named | failure.headers)

    def begin(self, dialect: Dialect) -> None:
        headers = {"Content-Type": dialect.content_type, "Transfer-Encoding": "chunked"}
        self._writer.write(_head(200, headers))

    def write(self, frames: Iterable[bytes], *, last: bool = False) -> None:
        """Each frame is an HTTP chunk of its own."""
        if self._writer.is_closing():
            raise ConnectionResetError
        chunks = [b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames if frame]
        self._writer.write(b"".join(chunks) + b"0\r\n\r\n" * last)

    async def stream(
        self,
        dialect: Dialect,
        frames: Frames,
        *,
        delay: float = 0.0,
        token_rate: float | None = None,
        dropped: bool = False,
    ) -> None:
        """The first token comes after `delay`. Tokens that are overdue are written together."""
        clock = asyncio.get_running_loop().time
        first, interval = clock() + delay, 1 / token_rate if token_rate else 0.0
        # Build the frames before any wait, since the shared dialect knows only its latest request.
        runs = list(frames)

        def steps() -> Iterator[float]:
            if delay:
                yield first
            self.begin(dialect)
            due, now, ready = first, max(clock(), first), list[bytes]()
            self.late_s = now - due
            for run in runs:
                if isinstance(run, bytes):
                    ready.append(run)
                    continue
                for token in run:
                    if due > now:
                        self.write(ready)
                        yield due
                        now, ready = clock(), []
                        self.late_s = max(self.late_s, now - due)
                    ready.append(token)
                    due += interval
            self.write(ready, last=not dropped)

        await self._metronome.play(steps())
        if dropped:
            self._writer.close()

    async def hang(self) -> None:
        """Send nothing until the client gives up."""
        async with asyncio.timeout(_MAX_WAIT_S):
            await self._reader.read(1)
        self._writer.close()


class Server(ABC):
    """Listens on loopback from the moment that it is made. A subclass decides what to answer."""

    def __init__(self) -> None:
        self.dialects = {ending: kind() for ending, kind in _BY_PATH.items()}
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self._conversations: set[asyncio.Task[None]] = set()
        self._metronome = Metronome()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    @abstractmethod
    async def answer(self, request: Request, connection: Connection) -> None: ...

    def dialect_of(self, request: Request) -> Dialect:
        ending = request.path.partition("?")[0].rpartition("/")[2]
        require(ending in self.dialects, f"No provider's API is served at {request.path}.", 404)
        return self.dialects[ending]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._accept, sock=self._listener, backlog=_BACKLOG)
        try:
            yield
        finally:
            server.close()
            for task in self._conversations:
                task.cancel()
            await asyncio.gather(*self._conversations, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Otherwise a token would wait for the acknowledgement of the one before it.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(self._converse(Connection(reader, writer, self._metronome)))
        self._conversations.add(task)
        task.add_done_callback(self._conversations.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _converse(self, connection: Connection) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):  # the client may hang up
            try:
                while True:
                    await self.answer(await connection.read(), connection)
            except Fails as failure:
                error = {"error": {"message": failure.message}}
                connection.send(error, failure.status, {"Connection": "close"})


def _head(status: int, headers: Mapping[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} {phrases.get(status, 'Error')}\r\n{lines}\r\n".encode()
