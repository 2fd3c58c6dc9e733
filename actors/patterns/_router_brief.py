"""What a router tells its model and its specialists of the turns before a request."""

from collections.abc import Sequence

from weir.bus.lowlevel import clip

from .._replies import Text
from ._requests import size_of

_CUT = "…[cut]"


def turn_of(request: str, reply: str, max_bytes: int) -> str:
    asked = f"User: {_cut_middle(request, max_bytes // 4)}\nReply: "
    return clip(asked + _cut_middle(reply, max_bytes - size_of(asked)), max_bytes)


def brief_of(turns: Sequence[str], max_bytes: int, remark: str = "") -> str:
    """As many of the latest turns as fit whole, or else the last one cut. `remark` comes first."""
    heading = f"({remark})\n" if remark else ""
    if size_of(heading) > max_bytes // 2:  # the turns matter more
        heading = ""
    kept, room = list(turns), max_bytes - size_of(heading)
    while len(kept) > 1 and size_of("\n".join(kept)) > room:
        del kept[0]
    return (heading + _cut_middle("\n".join(kept), room)).removesuffix("\n")


def with_brief(request: Text, brief: str) -> Text:
    """Put the brief above a plain-text request. With no brief, the request is unchanged."""
    if not brief:
        return request
    return Text(f"[earlier turns, for context]\n{brief}\n\n[the user's request]\n{request.text}")


def _cut_middle(text: str, max_bytes: int) -> str:
    """Most of the room goes to the end, since that is where a reply asks its question."""
    if size_of(text) <= max_bytes:
        return text
    start = clip(text, max(max_bytes // 3, min(size_of(_CUT), max_bytes)))
    end = clip(text[::-1], max_bytes - size_of(start) + size_of(_CUT)).removesuffix(_CUT)
    return start + end[::-1] if start else ""
