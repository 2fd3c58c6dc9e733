"""Claude on the wire server, played by a function of the prompt, with a modelled bill."""

import json
import os
from contextlib import asynccontextmanager
from unittest.mock import patch

import msgspec

from weir.actors import open_model
from weir.actors.testing import Call
from weir.cli._wire.answers import Thinks
from weir.shopsite._bill import CHARS_PER_TOKEN, MODEL, Bill, Block

from .script import Says
from .server import wire_server

SPECS = {"anthropic": f"anthropic:{MODEL}", "bedrock": f"bedrock:us.anthropic.{MODEL}"}
KEYS = {"ANTHROPIC_API_KEY": "none", "AWS_BEARER_TOKEN_BEDROCK": "none"}


class Meter:
    """Every answer begins with `thinking` tokens of signed thinking, which cost as output."""

    def __init__(self, play, thinking):
        self.play, self.thinking = play, thinking
        self.bill, self.chars, self.server = Bill(), 0, None
        self.thoughts = []  # for each call, how many blocks of thinking the model could use

    def answer(self):
        claude = self.server.dialect
        tools, system, messages = claude.as_sent_to_claude(self.server.requests[-1])
        prompt = claude.prompt(self.server.requests[-1])
        move = self.play(prompt)
        parts = [_plain(part) for part in ([move] if isinstance(move, str | Call) else move)]
        content = [*tools, *system, *(block for m in messages for block in m["content"])]
        content = [block for block in content if block.get("signature") not in claude.dropped]
        written = len(json.dumps(list(map(_as_written, parts)))) // CHARS_PER_TOKEN
        self.bill.add(map(self._block, content), written + self.thinking)
        self.chars += prompt.context_chars
        self.thoughts.append(sum("signature" in block for block in content))
        return Says([Thinks()] * bool(self.thinking) + parts)

    def _block(self, content):
        bare = {key: value for key, value in content.items() if key != "cache_control"}
        block = Block.of(bare, marked=bare != content)
        return block._replace(tokens=self.thinking) if "signature" in content else block


@asynccontextmanager
async def metered(play, *, service="anthropic", thinking=0):
    meter = Meter(play, thinking)
    with patch.dict(os.environ, KEYS), wire_server(meter.answer, dialect=service) as meter.server:
        async with open_model(SPECS[service], base_url=meter.server.url) as model:
            yield model, meter


def _plain(part):
    if isinstance(part, str):
        return part
    given = part.arguments
    return Call(part.tool, msgspec.json.decode(given) if isinstance(given, str) else given)


def _as_written(part):
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "tool_use", "id": "toolu_10", "name": part.tool, "input": part.arguments}
