"""The console's page: one HTML document that holds no data and loads nothing but the API."""

from functools import cache
from importlib.resources import files
from string import Template

from weir.telemetry._page import csp_hash, shared_script, shared_style

STYLES = ("frame.css", "controls.css", "conversation.css", "views.css", "map.css")
SCRIPTS = (
    "dom.js",
    "api.js",
    "data.js",
    "form.js",
    "question.js",
    "conversation.js",
    "composer.js",
    "watch.js",
    "fork.js",
    "chat.js",
    "sessions.js",
    "inbox.js",
    "map.js",
    "pair.js",
    "main.js",
)


@cache
def page() -> tuple[str, str]:
    """The HTML, and the Content-Security-Policy header to serve it with."""
    style = "\n".join([shared_style(), *map(_read, STYLES)])
    # The block keeps the console's names apart from those of the shared views.
    script = "\n".join([shared_script(), "{", *map(_read, SCRIPTS), "}"])
    policy = (
        "default-src 'none'",
        f"style-src '{csp_hash(style)}'",
        f"script-src '{csp_hash(script)}'",
        "connect-src 'self'",
        "img-src blob:",
        "frame-ancestors 'none'",
        "form-action 'none'",
        "base-uri 'none'",
    )
    html = Template(_read("console.html")).substitute(style=style, script=script)
    return html, "; ".join(policy)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
