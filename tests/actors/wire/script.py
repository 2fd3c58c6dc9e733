"""The answers that only tests need."""

from collections.abc import Iterable
from dataclasses import dataclass

from weir.cli._wire import answers

USAGE = answers.Usage(input=100, output=10, cache_read=60, cache_write=10)


@dataclass
class Says(answers.Says):
    """It always counts the same tokens, and streams each text in two halves."""

    usage: answers.Usage = USAGE

    def pieces(self, text):
        return list(filter(None, [text[: len(text) // 2], text[len(text) // 2 :]]))


@dataclass
class Raw:
    """Exactly these bytes, each piece sent on its own. A generator can wait between them."""

    pieces: Iterable[bytes]
