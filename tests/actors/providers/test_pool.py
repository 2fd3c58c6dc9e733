"""The connections under the OpenAI and Anthropic SDKs."""

import asyncio
import datetime
import gc
import gzip
import ipaddress
import re
import socket
import ssl
import struct
import threading
from contextlib import AsyncExitStack, asynccontextmanager, closing

import anyio
import httpx2
import openai
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from strands import Agent

from tests.actors.providers.support import SPECS, call, every_protocol, served, user
from tests.actors.wire import Raw, Says, wire_server
from tests.actors.wire.services import chunk
from tests.support import TEXTS, ask
from weir.actors import AgentLimits, AgentStopped, Text, llm, open_model
from weir.actors._models.failures import diagnose
from weir.actors._models.providers import pool
from weir.cli._wire.chat import DONE

pooled = pytest.mark.parametrize("service", ["anthropic", "openai", "vllm"])
needs_the_pool = pytest.mark.skipif(
    not issubclass(openai.DefaultAsyncHttpxClient, httpx2.AsyncClient),
    reason="SDKs this old keep their own HTTP client",
)
ANSWER = chunk({"content": "ok"}, "stop") + DONE
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@asynccontextmanager
async def site(handler, tls=None):
    runner = web.ServerRunner(web.Server(handler, max_field_size=2**16))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield f"http{'s' * bool(tls)}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def raw_site(respond):
    """`respond(reader, writer)` writes the bytes of a response. The server then hangs up."""

    async def serve(reader, writer):
        with closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            await respond(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def framed(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


async def why_an_agent_stops(spec, url):
    async with open_model(spec, base_url=url) as model:
        agent = llm("a", TEXTS, "Answer.", model=model, limits=AgentLimits(max_attempts=1))
        with pytest.raises(AgentStopped) as raised:
            await ask(agent, Text("Go."))
    return str(raised.value)


async def text_from(url):
    async with open_model("compat:m", base_url=url) as model:
        return (await call(model)).text


@pooled
@needs_the_pool
async def test_many_connections_are_all_kept_for_the_next_calls(service):
    everyone = threading.Barrier(120)  # the SDKs' own pools keep 100

    def together():
        everyone.wait(30)
        return Says("ok")

    async with served(service, together) as (model, server):
        for _ in range(2):
            await asyncio.gather(*(call(model) for _ in range(everyone.parties)))
    assert len(server.connections) == everyone.parties


@pooled
@needs_the_pool
async def test_a_strands_agent_can_call_from_loops_of_its_own(service):
    async with served(service, Says("ok")) as (model, _):
        agent = Agent(model, callback_handler=None)
        replies = [(await call(model)).text]
        replies += [str(await anyio.to_thread.run_sync(agent, "Go.")).strip() for _ in range(2)]
        assert [*replies, (await call(model)).text] == ["ok"] * 4


@pooled
async def test_a_refused_connection_is_not_called_a_time_out(service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with open_model(SPECS[service], base_url=url) as model:
            with pytest.raises(Exception, match=r"Connection (error|to .* failed)") as raised:
                await call(model)
    assert diagnose(raised.value).kind == "transient"


@every_protocol
async def test_an_agents_caller_is_told_that_the_connection_was_refused(service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "ConnectionRefusedError" in await why_an_agent_stops(SPECS[service], url)


@every_protocol
async def test_an_agents_caller_is_told_that_the_certificate_is_not_trusted(service, tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(self_signed(tmp_path / "server.pem"))
    async with site(None, tls) as url:
        assert "CERTIFICATE_VERIFY_FAILED" in await why_an_agent_stops(SPECS[service], url)


@needs_the_pool
async def test_the_cause_of_a_failed_connection_holds_no_key():
    async def not_http(reader, writer):
        writer.write(b"Hello.\r\n\r\n")

    async with raw_site(not_http) as url:  # aiohttp's message for this has the whole URL
        why = await why_an_agent_stops("compat:m", f"{url}?key=hunter2")
    assert why.endswith("Connection error. (ClientResponseError)")
    assert "hunter2" not in why


async def test_a_user_and_password_in_the_url_are_sent_as_a_header():
    async def answer(request):
        return web.Response(body=chunk({"content": request.headers["Authorization"]}, "stop"))

    async with site(answer) as url:
        assert await text_from(url.replace("//", "//ann:secret@")) == "Basic YW5uOnNlY3JldA=="


async def test_an_answer_that_arrives_during_a_pause_outlasts_a_hang_up(monkeypatch):
    monkeypatch.setattr(pool, "_PROMPT_READS", 0)
    monkeypatch.setattr(pool, "_GATHER_S", 1_000)
    heard = asyncio.Event()

    async def with_no_last_chunk(reader, writer):
        writer.write(CHUNKED + framed(chunk({"content": "It is "})))
        await heard.wait()
        writer.write(framed(ANSWER))

    texts = []
    async with raw_site(with_no_last_chunk) as url, open_model("compat:m", base_url=url) as model:
        with anyio.fail_after(10):
            async for event in model.stream([user("Go.")]):
                if "contentBlockDelta" in event:
                    texts.append(event["contentBlockDelta"]["delta"]["text"])
                    heard.set()
    assert texts == ["It is ", "ok"]


@pytest.mark.parametrize("pausing", [False, True])
@pytest.mark.parametrize("cause", ["a malformed chunk", "closing the model"])
@needs_the_pool
async def test_a_call_fails_at_once_when_aiohttp_closes_its_connection(cause, pausing, monkeypatch):
    monkeypatch.setattr(pool, "_PROMPT_READS", 0 if pausing else 1_000)
    monkeypatch.setattr(pool, "_GATHER_S", 1_000)
    heard = asyncio.Event()

    async def unfinished(reader, writer):
        writer.write(CHUNKED + framed(chunk({"content": "It is "})))
        if cause == "a malformed chunk":
            await heard.wait()
            writer.write(b"not a size\r\n")
        await reader.read()

    async def listen(model):
        async for _ in model.stream([user("Go.")]):
            heard.set()

    async with raw_site(unfinished) as url, AsyncExitStack() as opened:
        model = await opened.enter_async_context(open_model("compat:m", base_url=url))
        listening = asyncio.create_task(listen(model))
        await heard.wait()
        if cause == "closing the model":
            await opened.aclose()
        with pytest.raises(httpx2.ReadError) as raised:
            await asyncio.wait_for(listening, 10)
    assert diagnose(raised.value).kind == "transient"


async def test_a_connection_that_is_reset_between_calls_is_replaced_with_nothing_logged(caplog):
    heard, answered, reset = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def answer_and_reset(reader, writer):
        writer.write(CHUNKED + framed(ANSWER))
        await heard.wait()
        writer.write(framed(b""))
        await answered.wait()
        no_linger = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        if not reset.is_set():
            writer.get_extra_info("socket").setsockopt(*no_linger)
        writer.close()
        await writer.wait_closed()
        reset.set()

    async with raw_site(answer_and_reset) as url, open_model("compat:m", base_url=url) as model:
        async for _ in model.stream([user("Go.")]):
            heard.set()
        answered.set()
        await reset.wait()
        await anyio.wait_all_tasks_blocked()
        assert (await call(model)).text == "ok"
    gc.collect()
    assert "never retrieved" not in caplog.text


async def test_a_cancelled_call_hangs_up():
    began, left = asyncio.Event(), asyncio.Event()

    async def endless(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + chunk({"content": "and"}))
        began.set()
        await reader.read()
        writer.close()
        left.set()

    async with await asyncio.start_server(endless, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with open_model("compat:m", base_url=url) as model:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(call, model)
                await began.wait()
                tasks.cancel_scope.cancel()
            assert await asyncio.wait_for(left.wait(), 30)


async def test_a_gateway_can_redirect_compress_and_set_a_long_cookie():
    async def gateway(request):
        if request.path != "/moved":
            cookie = {"Set-Cookie": "visit=" + "x" * 20_000}
            return web.Response(status=307, headers={"Location": "/moved", **cookie})
        assert (await request.json())["model"] == "m"
        return web.Response(body=gzip.compress(ANSWER), headers={"Content-Encoding": "gzip"})

    async with site(gateway) as url:
        assert await text_from(url) == "ok"


async def test_a_proxy_in_the_environment_is_used_unless_the_host_is_exempt(monkeypatch):
    async def proxy(request):
        return web.Response(body=chunk({"content": f"to {request.url.port}"}, "stop") + DONE)

    with wire_server(Says("direct")) as server:
        async with site(proxy) as url:
            monkeypatch.setenv("http_proxy", url)
            monkeypatch.setenv("no_proxy", "")
            assert await text_from(server.url) == f"to {server.url.rpartition(':')[2]}"
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            assert await text_from(server.url) == "direct"


async def test_a_certificate_is_checked_against_those_that_are_trusted(tmp_path, monkeypatch):
    async def answer(request):
        return web.Response(body=ANSWER)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem := self_signed(tmp_path / "server.pem"))
    async with site(answer, tls) as url:
        with pytest.raises(Exception, match="Connection error") as raised:
            await text_from(url)
        assert "CERTIFICATE_VERIFY_FAILED" in str(raised.value.__cause__)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert await text_from(url) == "ok"


def self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@needs_the_pool
async def test_a_trickle_is_gathered_but_neither_its_start_nor_its_end_waits(monkeypatch):
    monkeypatch.setattr(pool, "_PROMPT_READS", 1)
    monkeypatch.setattr(pool, "_GATHER_S", 1_000)
    heard = threading.Semaphore(0)

    def pieces():
        for letters in ("abc", "de"):
            yield b"".join(chunk({"content": letter}) for letter in letters)
            heard.acquire(timeout=30)
        yield from (chunk({"content": letter}) for letter in "fghijk")
        yield chunk({}, "stop") + DONE

    texts = []
    async with served("vllm", Raw(pieces())) as (model, _):
        async for event in model.stream([user("Go.")]):
            if "contentBlockDelta" in event:
                texts.append(event["contentBlockDelta"]["delta"]["text"])
                heard.release()
    assert texts == ["abc", "de", "fghijk"]
