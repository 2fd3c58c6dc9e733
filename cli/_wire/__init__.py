"""A loopback server that speaks the providers' protocols, and rejects what each would reject.

`weir load --wire` runs it in another process, where it plays a simulated model. The tests run the
same server on a script.

    with wire_process("stand-in", Profile(reply_tokens=200)) as server:
        async with open_wired("anthropic", "any-name", server.url) as model:
            ...
        print(server.figures().cpu_s)

The providers are compat, openai, anthropic, ollama and bedrock.

A request's path picks its format, so any client can be given `server.url` as its base URL, with
or without `/v1`, and with any key and model name. It answers only requests that ask for a stream.

With that profile, a request that has no tools gets exactly 200 chunks of text, all at once.
`Profile(latency=0.5, token_rate=50)` paces them. The model "sim" plays the shop's shopper.
"""

from .client import open_wired
from .process import WireServer, child_process, wire_process
from .profile import FAULTS, LIMITS, Dice, Profile
from .simulation import Figures

__all__ = [
    "FAULTS",
    "LIMITS",
    "Dice",
    "Figures",
    "Profile",
    "WireServer",
    "child_process",
    "open_wired",
    "wire_process",
]
