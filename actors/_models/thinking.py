"""Claude's thinking is bound to all that came before it, so rewriting a history invalidates it.

On request, Anthropic and Bedrock drop a stale block where they would reject it, but they drop all
later ones with it. So stale thinking is left out here, and what was thought since stays valid.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from .._content import ChatMessage, Reasoning, digest_of
from .model_request import ModelRequest

COMPLAINT = "bound to a different conversation"
BETA = "thinking-binding-controls-2026-08-01"

_VERSION = re.compile(r"claude-[a-z]+-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_TO_BIND = (5, 1)


@lru_cache(maxsize=256)
def binds_thinking(model_id: str) -> bool:
    version = _VERSION.search(model_id)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_BIND)


def without_stale_thinking(
    request: ModelRequest, messages: Sequence[ChatMessage]
) -> tuple[list[ChatMessage], str]:
    """What to send, and the `prefix` of the answer to it."""
    prefix = digest_of([request.instructions, request.tools])
    sent = list(messages)
    for index, message in enumerate(messages):
        if message.prefix not in ("", prefix):
            words = [part for part in message.parts if not isinstance(part, Reasoning)]
            message = message.with_parts(words)
            # Calls whose results are being given must go back unchanged. The provider drops it.
            if not (message.uses and index == len(messages) - 2):
                sent[index] = message
        prefix = digest_of(prefix + message.digest)
    return sent, prefix


def dropping_stale(thinking: dict[str, Any] | None, *, forced_call: bool) -> dict[str, Any] | None:
    """The `thinking` field that asks for that, or `None` if the request cannot think at all."""
    if (forced_call and not thinking) or (thinking or {}).get("type") == "disabled":
        return None
    binding = {"prefix_mismatch_behavior": "drop_block"}
    return {"type": "adaptive", "block_binding": binding, **(thinking or {})}
