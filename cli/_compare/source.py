"""A cases file as text and as plain data, with the line of every value for error messages."""

import difflib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from weir.bus import WeirError
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip, read_text

MAX_FILE_BYTES = 10_000_000
_MAX_VALUES = 2_000_000
_HINTS = {
    "mapping values are not allowed": "Put quotes around a value that holds a colon.",
    "'\\t'": "Indent with spaces, not tabs.",
    "could not find expected ':'": "Write each setting as `key: value`, with a space.",
    "found another document": "Keep all the cases in one document, with no `---` between them.",
    "'`'": "Remove the lines of backticks around the cases.",
}
_PASTED_SPACE = re.compile("^[ -]*(?:\\w+:)?\xa0", re.MULTILINE)


class FileMistake(ConfigError):
    """Its text already names the file and the line."""


class _Loader(yaml.SafeLoader):
    """A date stays text, as it is in a reply, or the two could never be equal."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


@dataclass(frozen=True)
class Source:
    path: Path
    text: str
    data: Any
    root: yaml.Node | None
    """Its marks index `text`. It is `None` for an empty file."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path, read_text(path, MAX_FILE_BYTES))

    @classmethod
    def parse(cls, path: Path, text: str) -> Self:
        try:
            data, root = _from_json(text) if is_json(path) else _from_yaml(path, text)
        except json.JSONDecodeError as error:
            problem = f"this is not JSON ({error.msg}). Check quotes, commas and brackets."
            raise _mistake(path, error.lineno - 1, problem) from None
        except yaml.MarkedYAMLError as error:
            said = error.problem or ""
            unclosed = "end of stream" in said or "could not find" in said
            mark = (error.context_mark if unclosed else None) or error.problem_mark
            hints = (hint for sign, hint in _HINTS.items() if sign in said)
            hint, line = (
                next(hints, "Check quotes, brackets and indents."),
                mark.line if mark else 0,
            )
            if pasted := _PASTED_SPACE.search(text):
                hint = "Replace the no-break space on this line with an ordinary one."
                line = text.count("\n", 0, pasted.start())
            raise _mistake(path, line, f"this is not YAML ({clip(said, 120)}). {hint}") from None
        except yaml.reader.ReaderError as error:
            problem = "this holds a control character. Remove it, and save the file as UTF-8."
            raise _mistake(path, text.count("\n", 0, error.position), problem) from None
        except RecursionError:
            raise FileMistake(f"{path} is nested too deeply. Flatten it.") from None
        except ValueError as error:
            raise FileMistake(f"{path} has a value that cannot be read: {error}.") from None
        if is_json(path):
            _check_nodes(path, root)
        return cls(path, text, data, root)

    def at(self, *keys: str | int) -> "Place":
        return Place(self, keys)


@dataclass(frozen=True)
class Place:
    """Where a value is in the file, by the keys and indexes that lead to it."""

    source: Source
    keys: tuple[str | int, ...]

    def at(self, *keys: str | int) -> "Place":
        return Place(self.source, (*self.keys, *keys))

    def __str__(self) -> str:
        """The line is that of the nearest value that exists, since a mistake can be an omission."""
        node = self.source.root
        line = node.start_mark.line if node else 0
        for key in self.keys:
            if not (entry := node and child_of(node, key)):
                break
            line, node = entry[0].start_mark.line, entry[1]
        return f"{self.source.path}, line {line + 1}"

    def mistake(self, problem: str) -> FileMistake:
        return FileMistake(f"{self}: {problem}")

    def require_keys(self, given: Collection[Any], known: Collection[str]) -> None:
        for key in given:
            if key not in known:
                problem = f"{clip(str(key), 60)!r} is not a known key here."
                raise self.at(key).mistake(f"{problem} {suggest(str(key), known)}")

    @contextmanager
    def blamed(self, prefix: str = "") -> Iterator[None]:
        """Add this file and line to any `WeirError` that the block raises."""
        try:
            yield
        except FileMistake:
            raise
        except WeirError as error:
            raise self.mistake(f"{prefix}{error}") from None


def is_json(path: Path) -> bool:
    if (suffix := path.suffix.lower()) not in (".yaml", ".yml", ".json"):
        raise ConfigError(f"{path} is not a cases file. Its name must end in .yaml, .yml or .json.")
    return suffix == ".json"


def child_of(node: yaml.Node, key: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """The node at which an entry begins, and that of its value."""
    if isinstance(node, yaml.MappingNode):
        return next((pair for pair in node.value if pair[0].value == str(key)), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    return None


def suggest(word: str, known: Collection[str]) -> str:
    spellings = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.lower()[:60], spellings, n=1)
    return f"Did you mean {spellings[close[0]]}?" if close else f"Use one of: {', '.join(known)}."


def _from_yaml(path: Path, text: str) -> tuple[Any, yaml.Node | None]:
    _check_nodes(path, root := yaml.compose(text, _Loader))
    return yaml.load(text, _Loader), root


def _from_json(text: str) -> tuple[Any, yaml.Node | None]:
    """Parse JSON. Its parser keeps no line numbers, so they come from parsing it again as YAML."""
    if not text.strip():
        return None, None
    data, root = json.loads(text), None
    with suppress(yaml.YAMLError):
        root = yaml.compose(re.sub("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text), _Loader)
    return data, root


def _check_nodes(path: Path, root: yaml.Node | None) -> None:
    """Refuse runaway aliases and repeated keys. A parser would drop the first of two equal keys."""
    pending, count = [root], 0
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    problem = f"{clip(key.value, 60)} is given twice. Keep one."
                    raise _mistake(path, key.start_mark.line, problem)
                seen.add(str(key.value))
                pending.append(value)
        if (count := count + 1) + len(pending) > _MAX_VALUES:
            raise FileMistake(
                f"{path} has over {_MAX_VALUES:,} values once its aliases are expanded. "
                "Check that no alias refers to itself."
            )


def _mistake(path: Path, line: int, problem: str) -> FileMistake:
    return FileMistake(f"{path}, line {line + 1}: {problem}")
