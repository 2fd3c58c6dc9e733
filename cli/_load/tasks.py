"""The tasks of a load test: one given, a file of them, or the shop's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import read_text
from weir.shopsite._orders import VARIED_TASKS

from .._app.target import Target

MAX_FILE_BYTES = 20_000_000
_CONVERSATION = '{"turns": ["Do this", "Now that"]}'


@dataclass(frozen=True)
class Message:
    """What a user sends for one turn. `source` says where it was written, for error messages."""

    source: str
    text: str
    request: object


Task: TypeAlias = tuple[Message, ...]
"""The turns of one session."""


def read_tasks(target: Target, given: str | None, path: Path | None) -> list[Task]:
    if path is None:
        texts = VARIED_TASKS if given is None and target.is_shop else [given]
        return [(Message("The task", text or "", target.request(text)),) for text in texts]
    if given is not None:
        raise ConfigError("Give a task or --tasks, and not both.")
    tasks = [_task(target, source, entry) for source, entry in _entries(path)]
    if not tasks:
        raise ConfigError(f"{path} holds no task. Write one on each line.")
    return tasks


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path, MAX_FILE_BYTES)
    if "\0" in text:
        raise ConfigError(f"{path} is not text. Save it as UTF-8.")
    named_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if re.match(r'\s*\[\s*(\[\s*)?["{\]]', text):
        items = _decode(str(path), text)
        yield from ((f"{path}, item {n}", item) for n, item in enumerate(items, 1))
        return
    for number, line in enumerate(text.split("\n"), 1):
        source, line = f"{path}, line {number}", line.strip().lstrip("\ufeff")
        if line and not line.startswith("#"):
            yield source, _decode(source, line) if named_json or line[0] == "{" else line


def _decode(source: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{source}: {error}. Write one JSON value on each line.") from None


def _task(target: Target, source: str, entry: Any) -> Task:
    """One message, or an object with a list of them under `turns`."""
    if isinstance(entry, dict) and "pins" in entry and not target.takes_field("pins"):
        raise ConfigError(f"{source}: a task cannot have pins. Give them to the test with --pin.")
    if not (isinstance(entry, dict) and "turns" in entry) or target.takes_field("turns"):
        return (_message(target, source, entry),)
    if not (isinstance(turns := entry["turns"], list) and turns):
        raise ConfigError(f"{source}: turns is a list of one or more, as in {_CONVERSATION}.")
    if "task" in entry:
        raise ConfigError(f"{source} has both a task and turns. Make the task the first turn.")
    return tuple(_message(target, f"{source}, turn {n}", turn) for n, turn in enumerate(turns, 1))


def _message(target: Target, source: str, entry: Any) -> Message:
    """Text, an object with the text or the request under `task`, or the request itself."""
    if isinstance(entry, dict) and "task" in entry and not target.takes_field("task"):
        entry = entry["task"]
    if isinstance(entry, dict):
        return Message(source, str(entry.get("text", "")), msgspec.Raw(msgspec.json.encode(entry)))
    if not isinstance(entry, str):
        raise ConfigError(
            f'{source}: a task is text or an object, as in {{"task": "Do this"}}, '
            f"and a conversation is {_CONVERSATION}."
        )
    try:
        return Message(source, entry, target.request(entry))
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None
