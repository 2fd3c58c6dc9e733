"""Traces as one self-contained HTML page."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files
from string import Template
from typing import Any

from .._cost import cost_by_role
from .._influence import Influence, influences_of
from .._span import Span


def render_page(roots: Sequence[Span], title: str) -> str:
    """The page loads nothing, and its policy lets only its own script and style run."""
    traces: dict[str, list[Span]] = {}
    for root in roots:
        traces.setdefault(root.trace_id, []).append(root)
    data = {"title": title, "traces": [_trace(id, tops) for id, tops in traces.items()]}
    page, style, *scripts = (
        files(__name__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "text.js", "page.js")
    )
    script = "\n".join(scripts)
    return Template(page).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _trace(id: str, roots: Sequence[Span]) -> dict[str, Any]:
    began, influence = roots[0].start, Influence(roots)
    return {
        "id": id,
        "costs": [asdict(cost) for cost in cost_by_role(roots)],
        "spans": [
            {
                "name": span.name,
                "kind": span.kind,
                "depth": depth,
                "start": (span.start - began) / 1e9,
                "seconds": span.seconds,
                "error": span.error,
                "facts": span.attributes,
                **_trust(span, influence),
            }
            for root in roots
            for depth, span in root.walk()
        ],
    }


def _trust(span: Span, influence: Influence) -> dict[str, list[str]]:
    sources = {
        "read": influences_of(span),
        "carries": influence.carried_by(span),
        "unguarded": influence.unguarded(span),
    }
    return {key: names for key, names in sources.items() if names}


def _hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
