"""Parts for building patterns and tools of your own. `weir.actors` is built with them too."""

from ._app.actor import Edge, StepInfo
from ._effects.options import Effect
from ._effects.waiting import Pending
from ._messages.files import read_text
from ._messages.foreign import decodable, encode
from ._messages.marks import marks_in
from ._messages.schema import Schema
from ._messages.text import clip
from ._messages.trusted import trusted_in

__all__ = [
    "Edge",
    "Effect",
    "Pending",
    "Schema",
    "StepInfo",
    "clip",
    "decodable",
    "encode",
    "marks_in",
    "read_text",
    "trusted_in",
]
