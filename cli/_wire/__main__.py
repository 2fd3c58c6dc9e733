"""The server's own process. It prints its URL, and ends when its standard input closes."""

import asyncio
import gc
import sys

import msgspec

from .._app.models import rule_of
from .._process import allow_many_files
from .profile import Profile
from .simulation import Simulation


async def _serve(model: str, profile: Profile) -> None:
    server = Simulation(rule_of(model), profile)
    async with server.running():
        print(server.url, flush=True)
        await asyncio.to_thread(sys.stdin.buffer.read)


if __name__ == "__main__":
    allow_many_files()
    gc.freeze()  # so that a collection does not stall every stream to walk what was imported
    asyncio.run(_serve(sys.argv[1], msgspec.json.decode(sys.argv[2], type=Profile)))
