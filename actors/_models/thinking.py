"""Leaves out those of Claude's thinking blocks that a change to the history has made stale.

A thinking block is valid only after exactly the messages that preceded it. On request, Anthropic
and Bedrock drop a stale block instead of rejecting it, but they drop all later blocks with it.
Leaving stale blocks out here keeps the later ones valid.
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
    """Return the messages to send, and the digest to store as the `prefix` of the answer."""
    prefix = digest_of([request.instructions, request.tools])
    sent = list(messages)
    for index, message in enumerate(messages):
        if message.prefix not in ("", prefix):
            words = [part for part in message.parts if not isinstance(part, Reasoning)]
            message = message.with_parts(words)
            # The calls that are being answered must go back unchanged, so the provider is left to
            # drop their stale thinking.
            if not (message.uses and index == len(messages) - 2):
                sent[index] = message
        prefix = digest_of(prefix + message.digest)
    return sent, prefix


def dropping_stale(thinking: dict[str, Any] | None, *, forced_call: bool) -> dict[str, Any] | None:
    """The `thinking` field that asks to drop stale blocks, or `None` if thinking is off."""
    if (forced_call and not thinking) or (thinking or {}).get("type") == "disabled":
        return None
    binding = {"prefix_mismatch_behavior": "drop_block"}
    return {"type": "adaptive", "block_binding": binding, **(thinking or {})}
