"""The rules that Claude enforces at Anthropic and on Bedrock alike, in Anthropic's shapes."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Any

from weir.actors.testing import Call, Prompt

from .answers import Says, Thinks, require
from .dialect import Dialect, Json, prompt_of, texts_of, tool_result, tool_use

BINDING_BETA = "thinking-binding-controls-2026-08-01"


class Claude(Dialect):
    """Checks conversations, and signs thinking blocks.

    A signature is made of three digests: of the block's text, of everything before it, and of the
    previous signature.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dropped: set[str] = set()  # the signatures of the latest request's stale blocks
        # For each tool call that followed thinking, this has the turn that must be sent back
        # intact.
        self._owed: dict[str, object] = {}

    @abstractmethod
    def as_sent_to_claude(self, body: Json) -> tuple[list[Json], list[Json], list[Json]]:
        """Its tools, system blocks and messages, with their cache marks."""

    def prompt(self, body: Json) -> Prompt:
        tools, system, messages = self.as_sent_to_claude(body)
        turns = [(m["role"], list(_shown(m["content"]))) for m in messages]
        return prompt_of([("system", texts_of(system)), *turns], tools)

    def check_conversation(
        self,
        preamble: object,
        messages: list[Json],
        schemas: list[Json],
        thinking: Json | None,
        betas: Collection[str],
    ) -> None:
        for schema in schemas:
            require(
                schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"}),
                "input_schema does not support oneOf, allOf, or anyOf at the top level",
            )
        for message in messages:
            require(message["content"], "all messages must have non-empty content")
            for block in message["content"]:
                for part in [block, *block.get("content", ())]:
                    require(part.get("text", "-").strip(), "text blocks must not be blank")
        silence: Json = {"content": []}
        for asked, answered in pairwise([silence, *messages, silence]):
            calls = {b["id"] for b in asked["content"] if b["type"] == "tool_use"}
            results = {b["tool_use_id"] for b in answered["content"] if b["type"] == "tool_result"}
            require(calls == results, "each tool_use needs a tool_result in the next message")
        self._check_latest_turn(messages)
        binding = (thinking or {}).get("block_binding")
        require(not binding or BINDING_BETA in betas, "block_binding: Extra inputs not permitted")
        self._check_binding(
            preamble, messages, binding == {"prefix_mismatch_behavior": "drop_block"}
        )

    def blocks(self, says: Says, preamble: object, messages: list[Json]) -> list[Json]:
        blocks: list[Json] = []
        for part in says.parts:
            if isinstance(part, str):
                blocks.append({"type": "text", "text": part})
            elif isinstance(part, Call):
                id = f"toolu_{next(self.ids)}"
                blocks.append({"type": "tool_use", "id": id, "name": part.tool, "call": part})
            else:
                ahead = [*blocks, {"type": "end"}]
                *_, (before, previous, _) = _walk(preamble, messages, ahead, self.dropped)
                # It is not valid base64, so that a client that decodes it is found out.
                signature = f"{_digest(part.text)}.{before}.{previous}"
                thought = {"type": "thinking", "thinking": part.text, "signature": signature}
                hidden = {"type": "redacted_thinking", "data": signature}
                blocks.append(thought if isinstance(part, Thinks) else hidden)
        if any(map(_signature, blocks)):
            self._owed |= {block["id"]: _outline(blocks) for block in blocks if "id" in block}
        return blocks

    def _check_latest_turn(self, messages: list[Json]) -> None:
        replies = (m["content"] for m in messages[::-1] if m["role"] == "assistant")
        latest: list[Json] = next(replies, [])
        for block in latest:
            owed = self._owed.get(block.get("id", ""))
            require(
                owed is None or owed == _outline(latest),
                "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot "
                "be modified",
            )

    def _check_binding(self, preamble: object, messages: list[Json], dropping: bool) -> None:
        """Check that thinking blocks belong to this conversation.

        Once one block is stale, all later ones are too.
        """
        self.dropped = set()
        if not any(_signature(block) for message in messages for block in message["content"]):
            return  # the digests below cost more than all the other checks
        for before, previous, block in _walk(preamble, messages):
            if signature := _signature(block):
                text, *bound = signature.split(".")
                require(text == _digest(block.get("thinking", "")), "Invalid `signature`")
                if self.dropped or bound[0] != before or previous not in ("", bound[1]):
                    require(dropping, "The block is bound to a different conversation")
                    self.dropped.add(signature)


def _shown(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield {"text": block["text"]}
            case "tool_use":
                yield tool_use(block["id"], block["name"], block["input"])
            case "tool_result":
                failed = bool(block.get("is_error"))
                yield tool_result(block["tool_use_id"], block.get("content"), failed)


def _walk(
    preamble: object,
    messages: list[Json],
    reply: Sequence[Json] = (),
    dropped: Collection[str] = (),
) -> Iterator[tuple[str, str, Json]]:
    """Each block, with digests of what is ahead of it and of the last signature ahead of it."""
    before, previous = _digest(preamble), ""
    for block in [*(block for message in messages for block in message["content"]), *reply]:
        yield before, previous, block
        if signature := _signature(block):
            previous = previous if signature in dropped else _digest(signature)
        elif block["type"] == "tool_use":
            before = _digest([before, block["id"]])
        elif block.get("text", "-").strip():
            before = _digest([before, block])


def _signature(block: Json) -> str | None:
    return block.get("signature") or block.get("data")


def _outline(blocks: list[Json]) -> list[tuple[str, str | None]]:
    return [(b["type"], _signature(b) or b.get("id")) for b in blocks if b["type"] != "text"]


def _digest(value: object) -> str:
    return sha256(json.dumps(_unmarked(value), sort_keys=True).encode()).hexdigest()[:9]


def _unmarked(value: Any) -> Any:
    """Moving a cache mark does not change a conversation."""
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return list(map(_unmarked, value)) if isinstance(value, list) else value
