"""Checking a step's `Trusted` values against the evidence, and the `influenced` approval rule."""

import json
from collections.abc import Mapping
from itertools import islice

from .._app.actor import AnyContext
from .._messages.text import shorten
from .._messages.trusted import values_in
from .._messages.whole import text_of_value
from .._runtime.frame import Frame
from .._runtime.inquiry import Inquiry
from ..errors import SchemaViolation

MAX_VALUES = 200

_MAX_LINES = 20


def influenced(input: object, ctx: AnyContext) -> str | None:
    """A rule for `Approval`, which asks a person only if untrusted text has influenced the call.

    Use it as `Approval(influenced)`. It returns a sentence that names the sources, or `None`.
    """
    if sources := sorted(ctx.influences):
        return f"Untrusted text has influenced this call. It came from: {', '.join(sources)}."
    return None


def doubts_about(trusted: Mapping[str, object], subject: str, frame: Frame) -> list[str]:
    """A line for each value that a person has to see. A made-up value raises `SchemaViolation`."""
    session = frame.session
    evidence = session.provenance.require_evidence(subject)
    pins = {**frame.recorder.session_pins(frame).fixed, **frame.pins}
    has_files = session.artifacts.has_files
    inquiry = Inquiry(evidence, list(pins.values()), frame.path, has_files=has_files)
    hidden = {place: session.secrets.redact(part) for place, part in trusted.items()}
    values = ((place, value) for place, part in hidden.items() for value in values_in(part))
    lines = []
    for place, value in islice(values, MAX_VALUES):
        if not (text := text_of_value(value)):
            continue
        shown = shorten(text, 200)
        shown = json.dumps(shown, ensure_ascii=False) if isinstance(value, str) else shown
        verdict, why = inquiry.judge(value)
        if verdict == "made up":
            problem = (
                f"{shown} seems to be made up, since neither the user nor a trusted tool has "
                "given it. Use the value whole and exactly as it was given, or ask the user for it"
            )
            path = f"$.{place}".removesuffix(".")
            text = f"{subject} was refused, for its {place or 'value'}: {problem}."
            raise SchemaViolation(text, path=path, problem=problem)
        if verdict == "doubtful":
            lines.append(f"The {place or 'value'} for {subject}, {shown}, {why}.")
    if len(lines) > _MAX_LINES or next(values, None):
        return [
            *lines[:_MAX_LINES],
            f"{subject} has further values that are not known to be trusted.",
        ]
    return lines
