"""Questions for a person in a terminal: showing them, and asking them in place."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rich.text import Text

from weir.actors import as_text
from weir.bus import Question, Session, Turn
from weir.bus._internal import DECISIONS, answer, local_user

from .terminal import console, one_line, plain

ReadLine = Callable[[str], str | None]
"""Takes the prompt, and returns `None` at the end of the input."""

_HEADINGS = {"approval": "Approve?", "question": "Question:", "doubt": "Did this take effect?"}
_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}
_MAX_TRIES = 5
_SHORT_CHARS = 100
_MAX_DEPTH = 3
_PLAIN_NAME = re.compile(r"[\w.-]+")


@dataclass(frozen=True)
class Answer:
    """`value` is that of an actor's question, or the result of an effect."""

    yes: bool
    value: Any = None
    note: str = ""

    async def give(self, session: Session, question: Question) -> Turn[Any]:
        decision = DECISIONS[question.kind][not self.yes]
        return await answer(session, question.id, decision, self.value, self.note, local_user())


def shown(question: Question) -> Text:
    text = Text.assemble(
        plain(f"{_HEADINGS[question.kind]} ", "bold yellow"),
        one_line(question.subject, "bold"),
        plain(f"  (from {question.actor})", "dim"),
    )
    lines = [] if question.input in (None, {}) else _input_lines(question.input)
    lines += [question.details, question.problem]
    if question.schema:
        lines.append(f"The answer is {_shape(question.schema, question.schema)}.")
    if question.expires_at:
        lines.append(f"It expires at {moment(question.expires_at)}.")
    # Indented, so that no text of a model's can pass for one of our own lines.
    for line in "\n".join(filter(None, lines)).splitlines():
        text += plain(f"\n  │ {line}")
    return text


def _input_lines(input: object) -> list[str]:
    """The whole input, never shortened, since it is what the person agrees to."""
    text = as_text(input)
    is_short = len(text) <= _SHORT_CHARS and "\\n" not in text
    return list(_fields(input)) if isinstance(input, dict) and not is_short else [text]


def _fields(fields: Mapping[str, object], depth: int = 0) -> Iterator[str]:
    """A field to a line. The lines of a text are marked, so that none can pass for a field."""
    indent = "  " * depth
    for key, value in sorted(fields.items(), key=lambda field: _is_a_block(field[1])):
        label = f"{indent}{key if _PLAIN_NAME.fullmatch(str(key)) else _json(key)}:"
        if isinstance(value, dict) and value and depth < _MAX_DEPTH:
            yield label
            yield from _fields(value, depth + 1)
        elif isinstance(value, str) and "\n" in value:
            yield label
            yield from (f"{indent}  > {line}" for line in value.splitlines())
        else:
            yield f"{label} {_json(value)}"


def _is_a_block(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and "\n" in value)


def _json(value: object) -> str:
    """On one line, even if it holds one of Unicode's own line breaks."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub("[\x85\u2028\u2029]", lambda match: json.dumps(match[0])[1:-1], text)


def how_to_answer(question: Question, journal: str | None) -> Text:
    id, where = question.id, ""
    if journal and journal != os.environ.get("WEIR_JOURNAL"):
        where = f" --journal {'URL' if '://' in journal else shlex.quote(journal)}"
    commands = {
        "approval": (f"approve {id}", f"deny {id}"),
        "question": (f"approve {id} --answer ANSWER", f"deny {id}"),
        "doubt": (f"resume {id} --happened", f"resume {id} --did-not-happen"),
    }
    return plain("\n".join(f"weir {command}{where}" for command in commands[question.kind]))


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def ask_in_place(question: Question, read: ReadLine) -> Answer | None:
    """Ask a question in the terminal. Returns `None` if the person leaves it for later."""
    console(stderr=True).print(shown(question), soft_wrap=True)
    if question.schema is not None:
        line = read("Your answer, /deny, or nothing to leave it: ")
        if not line:
            return None
        return Answer(False) if line == "/deny" else Answer(True, read_answer(line, question))
    for _ in range(_MAX_TRIES):
        if not (line := read("y, n, or nothing to leave it: ")):
            break
        if line.lower() in _YES_OR_NO:
            return Answer(_YES_OR_NO[line.lower()])
    return None


def read_answer(text: str, question: Question) -> object:
    """Parse a typed answer as JSON. Text needs no quotes, and a boolean can be yes or no."""
    kind = (question.schema or {}).get("type")
    if kind == "boolean" and text.lower() in _YES_OR_NO:
        return _YES_OR_NO[text.lower()]
    if kind != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _shape(schema: Mapping[str, Any], whole: Mapping[str, Any], depth: int = 0) -> str:
    def inner(part: Mapping[str, Any]) -> str:
        return _shape(part, whole, depth + 1) if depth < 6 else "…"

    match schema:
        case {"$ref": str(reference)}:
            return inner(whole["$defs"][reference.rpartition("/")[2]])
        case {"enum": list(values)}:
            return " | ".join(map(_json, values))
        case {"anyOf": list(options)}:
            return " | ".join(map(inner, options))
        case {"properties": dict(fields)}:
            return (
                "{" + ", ".join(f'"{name}": {inner(part)}' for name, part in fields.items()) + "}"
            )
    return str(schema.get("type", "any JSON"))
