"""Adding a case to a cases file, as text, so that its comments and its layout stay."""

import codecs
import json
import os
import re
import shutil
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from weir.bus.errors import ConfigError

from .source import Source, child_of, is_json

_BY_MARK = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # an anchor could clash with one that the file has

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Text with line breaks stays on one line, so that indenting it cannot change it."""
        style = '"' if re.search("[\n\x85\u2028\u2029]", data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def add_case(path: Path, case: dict[str, Any], files: Mapping[str, bytes]) -> None:
    """`files` are its attachments, by their paths from the folder of the cases file."""
    try:
        source = Source.read(path) if path.exists() else Source.parse(path, "")
        data = _encoded_like(path.read_bytes() if path.exists() else b"", _with_case(source, case))
        for name, content in files.items():
            (file := path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        _replace(path.resolve(), data)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Check the path.") from None


def _with_case(source: Source, case: dict[str, Any]) -> str:
    path, before = source.path, {} if source.data is None else source.data
    if is_json(path) and source.data is None:
        return _as_json({"name": path.stem, "cases": [case]}) + "\n"
    is_cases_file = isinstance(before, dict) and ("cases" in before or _has_only_known_keys(before))
    if not (is_cases_file and isinstance(cases := before.get("cases") or [], list)):
        raise source.at("cases").mistake("this is not a file with a list of cases. Name another.")
    for number, other in enumerate(cases):
        if isinstance(other, dict) and other.get("name") == case["name"]:
            problem = "this session has been saved already. Rename or remove that case first."
            raise source.at("cases", number).mistake(problem)
    text = _spliced(source, case)
    with suppress(ConfigError):
        if Source.parse(path, text).data == before | {"cases": [*cases, case]}:
            return text
    raise source.at("cases").mistake(
        "a case cannot be added to a list that is written this way, so the file is unchanged. "
        "Save the case to a new file, and copy it across."
    )


def _has_only_known_keys(data: Mapping[str, Any]) -> bool:
    return data.keys() <= {"$schema", "name", "evaluators", "report_evaluators"}


def _spliced(source: Source, case: dict[str, Any]) -> str:
    text, root = source.text, source.root
    entry = child_of(root, "cases") if root else None
    if isinstance(root, yaml.MappingNode) and root.flow_style and not entry:
        return _in_brackets(text, root, f'"cases": {_as_json([case])}')
    if not (root and entry):
        return f"{_ended(text)}cases:\n{_as_block(case, 2)}"
    key, cases = entry
    if isinstance(cases, yaml.SequenceNode) and cases.flow_style:
        if cases.value or getattr(root, "flow_style", False):
            return _in_brackets(text, cases, _as_json(case))
    elif isinstance(cases, yaml.SequenceNode):
        end = _end_of_block(text, cases)
        return _ended(text[:end]) + _as_block(case, _column_of_dashes(text, cases)) + text[end:]
    # The list is `[]` or left blank, so it begins here, below any comment on its line.
    head = text[: cases.start_mark.index].rstrip(" ")
    comment, _, tail = text[cases.end_mark.index :].partition("\n")
    return f"{head}{comment}\n{_as_block(case, key.start_mark.column + 2)}{tail}"


def _in_brackets(text: str, node: yaml.Node, item: str) -> str:
    """Add an item to a bracketed list or mapping, on a new line that is indented like the last."""
    if not node.value:
        end = node.start_mark.index + 1
        return f"{text[:end]}\n{textwrap.indent(item, '    ')}\n  {text[end:]}"
    last = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    line = text[last.start_mark.index - last.start_mark.column :]
    indent, end = line.removesuffix(line.lstrip(" \t")) or "  ", last.end_mark.index
    return f"{text[:end]},\n{textwrap.indent(item, indent)}{text[end:]}"


def _end_of_block(text: str, cases: yaml.Node) -> int:
    """Where a block list ends. Unindented comments above the next key belong to that key."""
    mark = cases.end_mark
    end = mark.index if mark.index == len(text) else mark.index - mark.column
    lines = text[:end].splitlines(keepends=True)
    while lines[-1].startswith("#") or not lines[-1].strip():
        end -= len(lines.pop())
    return end


def _column_of_dashes(text: str, cases: yaml.Node) -> int:
    dash = re.compile(r"^( *)-(?:\s|$)", re.MULTILINE)
    found = dash.search(text, cases.start_mark.index - cases.start_mark.column)
    return len(found[1]) if found else 0


def _as_block(case: dict[str, Any], column: int) -> str:
    text = yaml.dump([case], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**9)
    return textwrap.indent(text, " " * column)


def _as_json(value: object) -> str:
    """With escapes for the characters that JSON allows in a text and YAML does not."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", text)


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"


def _encoded_like(old: bytes, text: str) -> bytes:
    """With the encoding and the line endings that the file had."""
    mark, encoding = next(each for each in _BY_MARK.items() if old.startswith(each[0]))
    newline = "\r\n" if "\r\n".encode(encoding) in old else "\n"
    return mark + text.replace("\n", newline).encode(encoding)


def _replace(path: Path, data: bytes) -> None:
    """In one step, so that a full disk or a crash leaves the old file whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
