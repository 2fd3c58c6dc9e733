"""Files as people write them: Markdown under YAML front matter, and JSON."""

import json
import re
from contextlib import suppress
from pathlib import Path

import yaml

from weir.bus.lowlevel import clip, read_text

from .values import FileMistake, Value

MAX_FILE_BYTES = 256_000
MAX_FRONT_MATTER_CHARS = 32_000
MAX_DEPTH = 12

# agent_framework lets a file begin with its first key.
_OPENING = re.compile(r"\s*---[ \t\xa0]*\n|\s*^(?=(?:id|name|role|description):\s)", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t\xa0]*$", re.MULTILINE)
# Claude-style files hold sentences with colons, which YAML takes only in quotes.
_SENTENCE = re.compile(
    r"^((?:description|argument-hint): +)"
    r"(?![\"'\[{|>&*!# ])(?=(?:(?! #).)*?:(?: |$))"  # plain text, with a colon before any comment
    r"(.*)$(?!\n +\S)",  # on one line
    re.MULTILINE,
)
_JSON_TEXT_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//.*|/\*(?s:.*?)(?:\*/|\Z)')
_HINTS = {
    "mapping values are not allowed": "Put quotes around a value that holds a colon.",
    "'\\t'": "Indent with spaces, not tabs.",
    "could not find expected ':'": "Write each setting as `key: value`, with a space.",
}


def read_source(path: Path, max_bytes: int = MAX_FILE_BYTES) -> tuple[Value, str]:
    text = read_text(path, max_bytes)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FileMistake(f"{path}, line {line}: this holds a NUL character. Save it as UTF-8.")
    if not (opening := _OPENING.match(text)):
        raise FileMistake(
            f"{path}, line 1: there is no front matter. Begin with three lines: `---`, "
            f"`id: {path.stem}` and `---`."
        )
    offset = opening[0].count("\n") + 1
    if not (closing := _CLOSING.search(text, opening.end())):
        raise FileMistake(
            f"{path}, line {max(offset - 1, 1)}: no later line `---` ends the front matter."
        )
    front = text[opening.end() : closing.start()].replace("\xa0", " ")
    front = re.sub(r"(?m)\t+$|(?<=:)\t+", " ", front)
    if len(front) > MAX_FRONT_MATTER_CHARS:
        raise FileMistake(
            f"{path}, line {offset}: the front matter is over {MAX_FRONT_MATTER_CHARS:,} "
            "characters. Move long text below it."
        )
    front = _SENTENCE.sub(lambda line: line[1] + "'" + line[2].replace("'", "''") + "'", front)
    node = _compose(path, front, offset, "YAML")
    return Value(path, "The front matter", node, offset), text[closing.end() :].strip()


def read_json(path: Path) -> Value:
    """Read JSON, with any comments, through the YAML parser, which keeps each value's line."""
    text = _JSON_TEXT_OR_COMMENT.sub(_as_yaml, read_text(path, MAX_FILE_BYTES))
    whole = Value(path, "The file", _compose(path, text.replace("\t", " "), 1, "JSON"), 1)
    if not (whole.is_mapping and text.strip()):
        raise whole.mistake("this is not a JSON object. Put its settings inside { }.")
    return whole


def _as_yaml(match: re.Match[str]) -> str:
    if not match[0].startswith('"'):
        return "\n" * match[0].count("\n")
    with suppress(ValueError):  # YAML would not join the two escapes that spell an emoji
        return json.dumps(json.loads(match[0]), ensure_ascii=False)
    return match[0]


def _compose(path: Path, front: str, offset: int, language: str) -> yaml.Node:
    """Parse YAML into nodes, never objects. Aliases are refused, since they can multiply."""
    depth, line = 0, 0
    try:
        for event in yaml.parse(front, yaml.SafeLoader):
            line = event.start_mark.line if event.start_mark else line
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise ValueError(f"this is nested over {MAX_DEPTH} levels deep. Flatten it.")
            if getattr(event, "anchor", None) or getattr(event, "tag", None):
                raise ValueError("a value that begins with &, * or ! needs quotes.")
        node = yaml.compose(front, yaml.SafeLoader) or yaml.compose("{}", yaml.SafeLoader)
        assert node
        return node
    except yaml.MarkedYAMLError as error:
        said = error.problem or ""
        mark = error.context_mark if "expected" in said and "block" not in said else None
        line = (mark or error.problem_mark).line  # type: ignore[union-attr]
        hint = next(
            (h for sign, h in _HINTS.items() if sign in said), "Check quotes, brackets and indents."
        )
        problem = f"this is not {language} ({clip(said, 120)}). {hint}"
    except yaml.reader.ReaderError as error:
        line, problem = front.count("\n", 0, error.position), "remove the control character."
    except ValueError as error:
        problem = str(error)
    raise FileMistake(f"{path}, line {line + offset}: {problem}")
