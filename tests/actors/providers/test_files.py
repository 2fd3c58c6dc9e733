"""Images and documents, in each provider's own form."""

import json

import pytest

from tests.actors.providers.support import every_service, served
from tests.actors.wire import Fails, Says
from tests.files import FORM, PHOTO, pdf
from tests.support import TEXTS, ask
from weir.actors import AgentStopped, Models, Text, llm, tool
from weir.actors.testing import Call
from weir.bus import Bus, File

UNSEEN = {
    "deepseek": [PHOTO, FORM],
    "groq": [FORM],
    "ollama": [FORM],
    "vllm": [FORM],
}
clerk = llm("clerk", TEXTS, "")


@tool(effect="read_only")
def scan() -> list[File]:
    return [PHOTO, FORM]


@every_service
@pytest.mark.parametrize("sender", ["user", "tool"])
async def test_each_provider_gets_the_files_that_it_takes_and_a_note_of_the_rest(
    service, sender, caplog
):
    agent, unseen = llm("a", TEXTS, "", tools=[scan]), UNSEEN.get(service, [])
    script = [Says(Call("scan"))] * (sender == "tool") + [Says("ok")]
    async with served(service, *script) as (model, server):
        files = [PHOTO, FORM] * (sender == "user")
        assert await ask(agent, Text("Look."), model, attachments=files) == Text("ok")
    assert server.dialect.files == [f.data for f in (PHOTO, FORM) if f not in unseen]
    assert json.dumps(server.requests[-1]).count("You cannot see it") == len(unseen)
    assert caplog.text.count("cannot be shown") == len(unseen)


async def test_a_long_conversation_stays_within_what_bedrock_takes():
    agent = llm("a", TEXTS, "", conversation=True)
    async with served("bedrock", Says("ok")) as (model, server):
        bus = Bus(agent).provide(Models(model))
        async with bus, bus.session() as session:
            for pages in (1, 2, 3, 1):
                files = [pdf(pages), File(pdf().data + b" %d" % pages, "same.pdf")]
                await session.ask(agent, Text("More."), attachments=files)
    assert (len(server.dialect.files), server.rejections) == (5, [])
    assert "only the latest 5" in json.dumps(server.requests[-1])


async def test_an_ollama_model_without_vision_is_told_of_an_image_that_would_be_dropped():
    async with served("ollama", Says("ok"), spec="ollama:text-only") as (model, server):
        await ask(clerk, Text("Look."), model, attachments=[PHOTO])
    [request] = server.requests
    assert ("You cannot see it" in json.dumps(request), server.dialect.files) == (True, [])


async def test_a_rejection_that_is_not_about_the_files_is_reported():
    async with served("vllm", Fails(400, "unknown model")) as (model, server):
        with pytest.raises(AgentStopped, match="unknown model"):
            await ask(clerk, Text("Look."), model, attachments=[PHOTO])
    assert len(server.requests) == 1
