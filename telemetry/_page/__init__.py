"""The views of a trace, which the console shares, and the self-contained page that shows them."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from .._span import Span
from .data import turns_of

__all__ = ["csp_hash", "render_page", "shared_script", "shared_style", "turns_of"]

_VIEWS = (
    "dom.js",
    "spans.js",
    "content.js",
    "search.js",
    "list.js",
    "diagrams.js",
    "overview.js",
    "details.js",
    "view.js",
)


def shared_style() -> str:
    """The colours, the font and the controls. All other rules apply only within `.trace-view`."""
    return _read("page.base.css", "page.views.css")


def shared_script() -> str:
    """It defines the helpers of `text.js` and the class `TraceView`, and no other global name."""
    views = f"const TraceView = (() => {{\n{_read(*_VIEWS)}\nreturn TraceView;\n}})();\n"
    return f"{_read('text.js')}\n{views}"


def csp_hash(source: str) -> str:
    """The hash, unquoted, by which a content security policy allows this inline script or style."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def render_page(roots: Sequence[Span], title: str) -> str:
    """The page loads nothing, and its policy lets only its own script and style run."""
    data = {"title": title, "turns": turns_of(roots)}
    style, script = shared_style() + _read("page.css"), shared_script() + _read("page.js")
    return Template(_read("page.html")).substitute(
        style=style,
        style_hash=csp_hash(style),
        script=script,
        script_hash=csp_hash(script),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(*names: str) -> str:
    return "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)
