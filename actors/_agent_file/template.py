"""A file's third section: a template that words each request for the model.

A line of `---` is also Markdown's rule, and instructions often speak of `{{placeholders}}`. So a
section is a template only if every placeholder in it is one that a request can fill.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from .._replies import as_data, as_text
from .omissions import Omissions
from .values import Value, near_miss

INSTRUCTION = "instruction"
"""agent_framework's name for the whole request of an agent that has no parameters."""

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_RULE = re.compile(r"^---[ \t\xa0]*$", re.MULTILINE)
_FENCE = re.compile(r" {0,3}(`{3,}+(?!.*`)|~{3,})")
_INLINE_CODE = re.compile(r"`[^`]+`")
_WHOLE_LINE = re.compile(r".+")

_UNKNOWN = (
    "no such parameter, so the text after `---` stays in the instructions, unfilled. "
    "For a template, declare each name under `parameters`."
)
_MISPLACED = (
    "it stays in the instructions, unfilled. To have it filled, put it after a line of `---`, "
    "and outside backticks unless a parameter has `required`."
)


@dataclass(frozen=True)
class Template:
    text: str
    fields: Mapping[str, str]
    """The request's field for each placeholder that it can have."""

    def fill(self, request: object) -> str:
        """Fill in the template. Fields that it does not mention follow as JSON, so none is lost."""
        values: dict[str, Any] = as_data(request)
        used = {self.fields[name] for name in _PLACEHOLDER.findall(self.text)}
        # In one pass, so that braces in a value stay as they are.
        filled = _PLACEHOLDER.sub(
            lambda match: _words(values.get(self.fields[match[1]])), self.text
        )
        # No field can be named `type`, so that is a message's tag.
        rest = {k: v for k, v in values.items() if k not in (*used, "type") and v not in (None, "")}
        return f"{filled}\n\n{as_text(rest)}" if rest else filled


def split(
    body: str, parameters: Mapping[str, Value], omissions: Omissions
) -> tuple[str, Template | None]:
    """The instructions, and the template if there is one."""
    fields = {name: name for name in parameters} or {INSTRUCTION: "text"}
    prose = _without_code(body)
    searched = body if any(map(_says_required, parameters.values())) else prose
    uses = [use for use in _PLACEHOLDER.finditer(searched) if use[1] in fields]
    rules = list(_RULE.finditer(prose))
    template = None
    if use := next((use for use in uses if rules and use.start() > rules[0].start()), None):
        # The last rule before it, so that rules in the instructions stay there.
        rule = [rule for rule in rules if rule.start() < use.start()][-1]
        text = body[rule.end() :].strip()
        if unknown := [name for name in _PLACEHOLDER.findall(text) if name not in fields]:
            _report(unknown, _UNKNOWN, omissions)
            return body, None
        body, template = body[: rule.start()].strip(), Template(text, fields)
    left = _PLACEHOLDER.findall(body)
    _report([name for name in left if name in fields], _MISPLACED, omissions)
    if rules and not template:
        last = [name for name in _PLACEHOLDER.findall(prose, rules[-1].end()) if name not in fields]
        _report([n for n in last if near_miss(n, [*fields, INSTRUCTION])], _UNKNOWN, omissions)
    return body, template


def _says_required(parameter: Value) -> bool:
    """Whether a parameter has the key `required`, which marks a file as agent_framework's.

    In such a file, placeholders inside code are filled too. Elsewhere they are usually examples.
    """
    return parameter.is_mapping and "required" in parameter.mapping()


def _without_code(body: str) -> str:
    """Replace code with spaces, so that the rest of the text keeps its offsets."""
    lines, fence = [], ""
    for line in body.split("\n"):
        mark = _FENCE.match(line)
        code = _WHOLE_LINE if fence or mark else _INLINE_CODE
        lines.append(code.sub(lambda match: " " * len(match[0]), line))
        if mark and not fence:
            fence = mark[1]
        elif mark and mark[1].startswith(fence) and mark[1] == line.strip():
            fence = ""
    return "\n".join(lines)


def _report(names: Collection[str], reason: str, omissions: Omissions) -> None:
    for name in names:
        omissions.add("{{" + name + "}}", reason)


def _words(value: object) -> str:
    return "" if value is None else as_text(value)
