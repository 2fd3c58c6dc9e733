"""A modelled bill: what calls would cost under Claude's documented rules for prompt caching.

A prefix is stored only at a mark, and only if it has 512 tokens. A read looks for a stored prefix
at each mark and at the 19 blocks before it. Nothing expires, and a token is four characters.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from weir.actors import Price

MODEL = "claude-sonnet-5-5"
PRICE = Price(input=2, output=10, cache_read=0.1, cache_write=2.5)
"""Its list price in genai-prices 0.4.0, fixed here so that the figures can be compared."""

CHARS_PER_TOKEN = 4
_LEAST_CACHED_TOKENS = 512
_LOOKBACK_BLOCKS = 20


class Block(NamedTuple):
    text: str
    tokens: float
    marked: bool = False

    @classmethod
    def of(cls, content: object, *, marked: bool = False) -> "Block":
        text = json.dumps(content, ensure_ascii=False, sort_keys=True, default=repr)
        return cls(text, len(text) / CHARS_PER_TOKEN, marked)


class Bill:
    """A running total that starts with a cold cache. `input_tokens` includes the cached ones."""

    def __init__(self) -> None:
        self.calls = self.input_tokens = self.read_tokens = self.written_tokens = 0
        self.dollars = 0.0
        self._stored: set[int] = set()

    def add(self, blocks: Iterable[Block], output_tokens: int) -> None:
        key, tokens, read = 0, 0.0, 0
        stored: dict[int, int] = {}
        prefixes: list[tuple[int, int]] = []
        for block in blocks:
            key, tokens = hash((key, block.text)), tokens + block.tokens
            prefixes.append((key, int(tokens)))
            if block.marked:
                hits = (n for prefix, n in prefixes[-_LOOKBACK_BLOCKS:] if prefix in self._stored)
                read = max([read, *hits])
                stored |= {key: int(tokens)} if tokens >= _LEAST_CACHED_TOKENS else {}
        written = max([read, *stored.values()]) - read
        self._stored.update(stored)
        self.calls += 1
        self.input_tokens += int(tokens)
        self.read_tokens += read
        self.written_tokens += written
        self.dollars += PRICE.of(int(tokens), output_tokens, read, written)


def blocks_of(
    tools: Sequence[Any], instructions: str | None, messages: Sequence[Any], *, mark_the_end: bool
) -> Iterator[Block]:
    """A request in Strands' shapes, with the marks that a model with caching on would send."""
    yield from (Block.of(tool, marked=tool is tools[-1]) for tool in tools)
    if instructions:
        yield Block.of({"text": instructions}, marked=True)
    content = [block for message in messages for block in message["content"]]
    ending: dict[str, Any] = {"cachePoint": {}} if mark_the_end else {}
    for block, following in zip(content, [*content[1:], ending], strict=True):
        if "cachePoint" not in block:
            yield Block.of(block, marked="cachePoint" in following)
