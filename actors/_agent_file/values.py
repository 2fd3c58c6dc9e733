"""The values of a file's settings, each of which knows its own line."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BETWEEN_COMMAS = re.compile(r"(?:\([^()]*\)|[^,])+")  # which keeps `Agent(a, b)` whole
_NEAR = 0.8  # as alike as a word of five letters is to itself with one of them wrong


class FileMistake(ConfigError):
    """A mistake in a file, whose message already names the file and the line."""


@dataclass(frozen=True)
class Value:
    """A value in the front matter. The caller chooses its type, so `no` can be text or a flag."""

    path: Path
    key: str
    node: yaml.Node
    offset: int

    def mistake(self, problem: str) -> FileMistake:
        line = self.node.start_mark.line + self.offset
        return FileMistake(f"{self.path}, line {line}: {problem}")

    def unknown_key(self, known: Collection[str]) -> FileMistake:
        key = self.text()
        return self.mistake(f"{clip(key, 60)!r} is not a known key. {suggest(key, known)}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add this value's file and line to any `ConfigError` that is raised inside the block."""
        try:
            yield
        except FileMistake:
            raise
        except ConfigError as error:
            raise (self._below(error.setting) or self).mistake(str(error)) from None

    def _below(self, setting: str | None) -> "Value | None":
        """The nearest value under this one that has that key. An actor's name is its `id`."""
        pending = [self]
        for parent in pending:
            for key, node in parent.node.value if parent.is_mapping else ():
                pending.append(entry := parent._child(str(key.value), node))
                if setting in (entry.key, {"id": "name"}.get(entry.key, entry.key)):
                    return entry
        return None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_text(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode)

    @property
    def is_empty(self) -> bool:
        return not self.node.value

    def text(self) -> str:
        if not self.is_text:
            raise self.mistake(f"{self.key} must be text. If it has [ ] or a colon, quote it.")
        return str(self.node.value).strip()

    def flag(self) -> bool:
        return FLAGS[self.choice(FLAGS, shown="true or false")]

    def choice(self, choices: Collection[str], shown: str | None = None) -> str:
        if (word := self.text().lower()) not in choices:
            fix = f"Use {shown}." if shown else suggest(word, choices)
            raise self.mistake(f"{self.key} is {clip(word, 60)!r}. {fix}")
        return word

    def number(self) -> Any:
        text = re.sub(r"_|,(?=\d{3}\b)", "", self.text())
        for kind in (int, float):
            try:
                if math.isfinite(number := kind(text)):
                    return number
            except (ValueError, OverflowError):
                pass
        raise self.mistake(f"{self.key} is {clip(text, 60)!r}. Use a number.")

    def plain(self) -> Any:
        """The value as plain Python data, for a value whose type is checked elsewhere."""
        if self.is_mapping:
            return {key: entry.plain() for key, entry in self.mapping().items()}
        if self.is_list:
            return [entry.plain() for entry in self.items()]
        text = self.text()
        if not getattr(self.node, "style", None):  # not in quotes
            if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
                return self.number()
            return {"true": True, "false": False, "null": None}.get(text.lower(), text)
        return text

    def items(self, *, commas: bool = True) -> list["Value"]:
        """The items of a list. With `commas`, text such as `a, b` counts as a list too."""
        if self.is_list:
            return [self._child(self.key, node) for node in self.node.value]
        if self.is_mapping:
            raise self.mistake(f"{self.key} must be a list, as in [a, b].")
        parts = map(str.strip, _BETWEEN_COMMAS.findall(self.text()) if commas else [self.text()])
        return [self.reading(part) for part in parts if part]

    def reading(self, text: str) -> "Value":
        """A value that holds `text`, and whose mistakes are reported at this value's line."""
        return self._child(self.key, yaml.ScalarNode("", text, self.node.start_mark))

    def mapping(
        self,
        known: Collection[str] | None = None,
        aliases: Mapping[str, str] | None = None,
        otherwise: Callable[["Value", "Value"], None] | None = None,
    ) -> dict[str, "Value"]:
        """The entries of a mapping. With `known`, a key that has no value counts as left out.

        A key that is not `known` is passed to `otherwise` with its value, or else is a mistake.
        """
        if not self.is_mapping:
            raise self.mistake(f"{self.key} must be `key: value` lines, each with a space.")
        entries: dict[str, Value] = {}
        for key_node, node in self.node.value:
            place = self._child("A key", key_node)
            key = (aliases or {}).get(place.text(), place.text())
            if known is not None and key not in known:
                if otherwise is None:
                    raise place.unknown_key(known)
                otherwise(place, self._child(key, node))
                continue
            if key in entries:
                raise place.mistake(f"{key} is given twice. Keep one.")
            entries[key] = self._child(key, node)
        unset = "tag:yaml.org,2002:null"
        return {k: e for k, e in entries.items() if known is None or e.node.tag != unset}

    def _child(self, key: str, node: yaml.Node) -> "Value":
        return Value(self.path, key, node, self.offset)


def suggest(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower()[:60], known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


def near_miss(word: str, known: Collection[str]) -> str | None:
    """The known word that `word` misspells, if it is too close to be meant as another word."""
    spellings, word = {_folded(each): each for each in known}, _folded(word)
    close = difflib.get_close_matches(word, spellings, 1, _NEAR)
    close += (each for each in spellings if _is_mistyped(word, each))
    return spellings[close[0]] if close else None


def _folded(word: str) -> str:
    return re.sub(r"[-_ ]", "", word.lower()[:60])


def _is_mistyped(word: str, meant: str) -> bool:
    """Catch one wrong letter or swapped letters, which the ratio misses in a short word."""
    if len(word) != len(meant) or len(word) < 3:
        return False
    return sorted(word) == sorted(meant) or sum(map(str.__ne__, word, meant)) == 1
