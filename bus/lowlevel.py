"""What `weir.actors` is built with besides `weir.bus`, for patterns and tools of your own."""

from ._actor import Edge
from ._files import read_text
from ._schema import Schema
from ._step import Effect
from ._text import clip

__all__ = ["Edge", "Effect", "Schema", "clip", "read_text"]
