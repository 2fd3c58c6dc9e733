"""The connections under the OpenAI and Anthropic SDKs."""

import asyncio
import datetime
import gzip
import ipaddress
import socket
import ssl
import threading
from contextlib import asynccontextmanager

import anyio
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from strands import Agent

from tests.actors.providers.support import SPECS, call, served, user
from tests.actors.wire import Raw, Says, wire_server
from tests.actors.wire.services import chunk
from weir.actors import open_model
from weir.actors._models.failures import diagnose
from weir.actors._models.providers import pool
from weir.cli._wire.chat import DONE

pooled = pytest.mark.parametrize("service", ["anthropic", "openai", "vllm"])
ANSWER = chunk({"content": "ok"}, "stop") + DONE


@asynccontextmanager
async def site(handler, tls=None):
    runner = web.ServerRunner(web.Server(handler, max_field_size=2**16))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield f"http{'s' * bool(tls)}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def text_from(url):
    async with open_model("compat:m", base_url=url) as model:
        return (await call(model)).text


@pooled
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
