"""Schemathesis on a real server, let into a real session so that it gets past the 404."""

import socket
from contextlib import asynccontextmanager

import anyio
import pytest
import uvicorn

from tests.files import PHOTO
from tests.servers import program
from tests.service.claims import ADA, claims_service, settled
from weir.actors import Text
from weir.actors.testing import Call
from weir.bus.errors import NotFound

pytestmark = [pytest.mark.external, pytest.mark.timeout(300)]

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_schema_conformance"


@asynccontextmanager
async def listening(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            server.should_exit = True


async def test_no_request_to_a_customers_routes_gets_a_server_error(caplog):
    async def fuzz(operations):
        command = [program("schemathesis"), "run", f"{url}/openapi.json", "--checks", CHECKS]
        command += ["--seed", "1", "--max-examples", "20", "--phases", "coverage,fuzzing"]
        command += ["--include-operation-id-regex", f"^({operations})$"]
        result = await anyio.run_process(command, check=False)
        assert result.returncode == 0, result.stdout.decode()

    async with claims_service(Call("ask_date", {}), Call("pay", {"dollars": 5})) as service:
        state = await settled(service, service.start(Text("Hi"), caller=ADA, attachments=[PHOTO]))
        id = state.session
        [file] = (await service.messages(id, caller=ADA)).items[0].attachments
        await settled(service, service.answer(id, state.questions[0].id, "answer", 12, caller=ADA))
        await anyio.Path("schemathesis.toml").write_text(
            f'[parameters]\n"path.session" = "{id}"\n"path.message" = 1\n'
            f'"path.id" = "{file.id}"\n"query.wait" = 0\n'
        )
        async with listening(service.asgi(authenticate=lambda request: ADA)) as url:
            await fuzz("listSessions|listMessages|getAttachment|restart|send|runAgUi")
            assert len((await service.messages(id, caller=ADA)).items) > 1
            await fuzz("deleteSession")
        with pytest.raises(NotFound):
            await service.state(id, caller=ADA)
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
