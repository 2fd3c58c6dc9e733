"""What `weir.actors` is built with besides `weir.bus`, for patterns and tools of your own."""

from ._app.actor import Edge
from ._effects.step import Effect
from ._effects.waiting import Pending
from ._messages.files import read_text
from ._messages.foreign import decodable, encode
from ._messages.marks import marks_in
from ._messages.schema import Schema
from ._messages.text import clip

__all__ = [
    "Edge",
    "Effect",
    "Pending",
    "Schema",
    "clip",
    "decodable",
    "encode",
    "marks_in",
    "read_text",
]
