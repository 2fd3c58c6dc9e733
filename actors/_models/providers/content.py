"""Strands' content blocks, in the forms that more than one provider wants."""

import copy
import json
import mimetypes
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from strands.types.content import Messages

from ..._content import IMAGE_TOKENS
from .request import Json

M = TypeVar("M")

_NO_TEXT = {"text": "(empty)"}


def system_text(system: str | None, extras: Json) -> str:
    blocks = extras.get("system_prompt_content") or []
    return "\n".join(block["text"] for block in blocks if "text" in block) or system or ""


def text_of(block: Json) -> str | None:
    """The text of a block, if that is all that it holds."""
    match block:
        case {"text": str(text)}:
            return text
        case {"json": value}:
            return json.dumps(value, ensure_ascii=False)
        case {"citationsContent": cited}:
            return "".join(part.get("text", "") for part in cited.get("content", ()))
    return None


def split_text(blocks: Iterable[Json]) -> tuple[str, list[Json]]:
    """All the text in `blocks`, and the blocks that are not text."""
    pairs = [(text_of(block), block) for block in blocks]
    text = "\n".join(text for text, _ in pairs if text is not None)
    return text, [block for text, block in pairs if text is None]


def blocks_of(message: Any) -> list[Json]:
    """A message's blocks without its cache marks, for a provider that does not take them."""
    return [block for block in message["content"] if "cachePoint" not in block]


def is_marked(message: Any) -> bool:
    return any("cachePoint" in block for block in message["content"])


def holds_thinking(messages: Messages) -> bool:
    return any("reasoningContent" in block for m in messages for block in m["content"])


def with_own_marks(model: M, messages: Messages) -> tuple[M, Messages]:
    """A copy of the model that keeps Weir's cache marks, and messages whose marks have its TTL.

    With a `cache_config`, Strands takes out every mark and puts its own on the last message.
    """
    configured: Any = model
    cache = configured.config.get("cache_config")
    if not (cache and cache.messages_ttl is not False and any(map(is_marked, messages))):
        return model, messages
    ttl = cache.messages_ttl if isinstance(cache.messages_ttl, str) else cache.ttl
    configured = copy.copy(model)
    own = replace(cache, ttl=ttl, messages_ttl=False)
    configured.config = {**configured.config, "cache_config": own}

    def lasting(block: Any) -> Any:
        point = block.get("cachePoint")
        return {"cachePoint": {"ttl": ttl, **point}} if point and ttl else block

    timed: Any = [{**m, "content": list(map(lasting, m["content"]))} for m in messages]
    return configured, timed


def reasoning_data(block: Json, provider: str, model: str) -> Json | None:
    """The provider's data to send back with a reasoning block, if this same model wrote it."""
    origin = block["reasoningContent"].get("providerData") or {}
    ours = (origin.get("provider"), origin.get("modelId")) == (provider, model)
    return origin["data"] if ours else None


def encoded(media: Json) -> str:
    if "bytes" not in media["source"]:
        raise TypeError("This provider cannot fetch a file by its location. Send the file's bytes.")
    return b64encode(media["source"]["bytes"]).decode()


def image_url(image: Json) -> str:
    return f"data:image/{image['format'].replace('jpg', 'jpeg')};base64,{encoded(image)}"


def file_fields(document: Json) -> Json:
    """A document as OpenAI takes it. OpenAI needs the extension, which Strands keeps apart."""
    suffix = f".{document['format']}"
    kind = mimetypes.types_map.get(suffix, "application/octet-stream")
    name = document.get("name", "document").removesuffix(suffix)
    return {"filename": name + suffix, "file_data": f"data:{kind};base64,{encoded(document)}"}


def unsupported(block: Json, api: str) -> TypeError:
    return TypeError(
        f"{api} takes no {next(iter(block), 'empty')} block here. Send its content as text, "
        "or use a provider that takes it."
    )


def without_blanks(messages: Messages) -> Messages:
    """Remove blank text and fill empty messages, since Claude rejects both."""
    cleaned: Any = [{**m, "content": _filled(m["content"])} for m in messages]
    return list(cleaned)


def without_blank_text(blocks: Iterable[Any]) -> list[Any]:
    return [block for block in blocks if block.get("text", "-").strip()]


def _filled(blocks: Iterable[Any]) -> list[Any]:
    return [
        {**block, "toolResult": {**result, "content": _filled(result.get("content") or ())}}
        if (result := block.get("toolResult"))
        else block
        for block in without_blank_text(blocks)
    ] or [dict(_NO_TEXT)]


def estimate_tokens(value: object) -> int:
    """Estimate the tokens of a request or a response that the provider did not count."""
    return _chars(value) // 4 + 1


def _chars(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_chars, value.values()))
    if isinstance(value, list):
        return sum(map(_chars, value))
    # An attachment is billed by what it shows, not by the size of its encoding.
    attached = isinstance(value, str) and value.startswith("data:") and ";base64," in value[:200]
    return 4 * IMAGE_TOKENS if attached else len(value) if isinstance(value, str) else 0
