import json

import msgspec

from tests.support import ask
from weir.actors import Text
from weir.actors.testing import ScriptedModel


def fields(**given):
    return msgspec.Raw(json.dumps(given).encode())


async def first_prompt(actor, request=None):
    model = ScriptedModel("Done.")
    await ask(actor, request or Text("go"), model)
    return model.prompts[0]


async def tools_of(actor):
    return list((await first_prompt(actor)).tools)


async def results_of(actor, *calls):
    model = ScriptedModel(*calls, "Done.")
    await ask(actor, Text("go"), model)
    return model.prompts[-1].results
