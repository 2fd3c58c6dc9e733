"""Tools on the files under one root."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeAlias

import anyio
from msgspec import Meta

from weir.bus import Context, Resource

from .._content import printable
from .._tools.convert import tool
from .._tools.results import Result, ToolFailed
from .._tools.tool import Tool
from ._commands import command_tool
from ._lines import around_match, numbered_page, plain_page, without_numbers
from ._root import MAX_FILE_BYTES, UTF_16, Root, write_whole

_MAX_MATCHES, _MAX_LISTED = 60, 250
_MAX_WALK_S = 10.0
_MAX_NAMED = 10
_READS_AT_ONCE = 8

PathText: TypeAlias = Annotated[str, Meta(max_length=1_000, description="Relative to the root.")]
Glob: TypeAlias = Annotated[str, Meta(max_length=100, description="Such as *.py.")]

# What each agent, in each lane of a session, last saw of each file.
_SEEN: Resource[dict[tuple[str, str, Path], bytes]] = Resource("files", lambda: nullcontext({}))
_EDITING = threading.Lock()


class Workspace:
    """Tools that search, read and edit the files in one folder.

    Give an agent those that it needs, as in `tools=[files.search, files.read_file]`. A path or link
    that leads out of the folder is refused, and so is any name that begins with a dot. What the
    tools return is untrusted text.

    Args:
        root: The folder, which must exist.
    """

    def __init__(self, root: str | os.PathLike[str] = ".") -> None:
        self._root = Root(root)
        self.search = _reader(self._search, "search")
        """A tool that finds up to 60 lines with an exact text, ignoring case."""
        self.read_file = _reader(self._read_file, "read_file")
        """A tool that reads a text file of up to 2 MB, 12,000 bytes at a time."""
        # Only a model is shown line numbers. A plain call, and a dag's data, get the bare text.
        self.read_file = replace(self.read_file, prepare=tool(self._show_file).prepare)
        self.list_files = _reader(self._list_files, "list_files")
        """A tool that lists up to 250 files, with an optional glob."""
        self.edit_file = tool(self._edit_file, name="edit_file", untrusted=True)
        """A tool that creates a file, or replaces exact text in one that the agent has read and
        that has not changed since.
        """

    def run_command(self, commands: Sequence[str], *, timeout: float = 120.0) -> Tool:
        """Make a tool that runs one of `commands` in the root, with no shell.

        The model gets the exit status, and the first and last 5,000 bytes of the output. The
        command gets no environment variable whose name looks like a key, token or password. This is
        not a sandbox: an agent that can edit code and run it can do anything that you can.

        Args:
            commands: The command lines to choose from, such as `["pytest -q ...", "ruff check"]`.
                One that ends in `...` takes paths inside the root there, and nothing else.
            timeout: Seconds after which the command's whole process group is killed.
        """
        return command_tool(self._root, commands, timeout)

    def _search(
        self,
        text: Annotated[str, Meta(min_length=1, max_length=200)],
        path: PathText = ".",
        glob: Glob = "*",
    ) -> str:
        """Find the lines that hold this exact text, in any case. It is not a pattern.

        A long line is shortened where it says [cut].
        """
        wanted = text.lower()
        too_large: list[str] = []

        def matches() -> Iterator[str]:
            for file in self._files(path, glob):
                with suppress(ToolFailed, OSError):  # not text, or gone by now
                    if file.stat().st_size > MAX_FILE_BYTES:
                        too_large.append(self._root.name(file))
                        continue
                    lines = self._root.text(file, self._root.read(file)).split("\n")
                    for number, line in enumerate(lines, 1):
                        if (near := around_match(line, wanted)) is not None:
                            yield f"{self._root.name(file)}:{number}: {near}"

        found = _listing(f"Lines with {text!r}", matches(), _MAX_MATCHES)
        named, others = ", ".join(too_large[:_MAX_NAMED]), len(too_large[_MAX_NAMED:])
        more = f", and {others} more" if others else ""
        return f"{found}\nToo large to search: {named}{more}" if too_large else found

    def _list_files(self, path: PathText = ".", glob: Glob = "*") -> str:
        """List the files in a folder and below it."""
        names = map(self._root.name, self._files(path, glob))
        return _listing(f"Files in {path}", names, _MAX_LISTED)

    async def _read_file(
        self, path: PathText, ctx: Context, line: Annotated[int, Meta(ge=1)] = 1
    ) -> str:
        """Read a text file from `line` on, as much as fits.

        Each line is shown after its number and a |. Those are not in the file: never copy them.
        """
        return plain_page(*await self._lines(path, line, ctx), line)

    async def _show_file(
        self, path: PathText, ctx: Context, line: Annotated[int, Meta(ge=1)] = 1
    ) -> Result:
        name, lines = await self._lines(path, line, ctx)
        shown = printable(numbered_page(name, lines, line, ctx.redact))
        return Result.of_text(printable(plain_page(name, lines, line)))._replace(shown=shown)

    async def _lines(self, path: str, first: int, ctx: Context) -> tuple[str, list[str]]:
        file, data, lines = await anyio.to_thread.run_sync(self._read, path, first)
        (await ctx.use(_SEEN))[ctx.actor, ctx.lane, file] = _digest(data)
        return self._root.name(file), lines

    async def _edit_file(
        self, path: PathText, old: str, new: str, ctx: Context, everywhere: bool = False
    ) -> str:
        """Replace `old` with `new` in a file that you have read. An empty `old` creates a file.

        `old` must be there exactly once, unless `everywhere` is set. Leave read_file's line numbers
        out of `old` and `new`.
        """
        seen, reader = await ctx.use(_SEEN), (ctx.actor, ctx.lane)

        def edit() -> str:
            file = self._root.locate(path)
            with _EDITING:
                if old or file.exists():
                    data, count = self._replaced(
                        file, seen.get((*reader, file)), old, new, everywhere
                    )
                    mode, said = stat.S_IMODE(file.stat().st_mode), f"Replaced {count} in"
                else:
                    data, mode, said = new.encode(), 0o644, "Created"
                if len(data) > MAX_FILE_BYTES:
                    raise ToolFailed(f"{path} would be over {MAX_FILE_BYTES:,} bytes.")
                write_whole(file, data, mode)
                seen[*reader, file] = _digest(data)
            return f"{said} {self._root.name(file)}"

        try:
            return await anyio.to_thread.run_sync(edit)
        except OSError as error:
            raise ToolFailed(f"{path} cannot be written: {error.strerror}.") from None

    def _replaced(
        self, file: Path, seen: bytes | None, old: str, new: str, everywhere: bool
    ) -> tuple[bytes, int]:
        """Return the file's new bytes, in its own encoding, and the number of replacements."""
        data, name = self._root.read(file), self._root.name(file)
        if seen != _digest(data):
            why = "has changed since you read it" if seen else "has not been read"
            raise ToolFailed(f"Not edited: {name} {why}. Read it, and then edit it.")
        if not os.access(file, os.W_OK):
            raise ToolFailed(f"Not edited: {name} is read-only.")
        if not (old or data):
            return new.encode(), 1
        encoding = UTF_16.get(data[:2], "utf-8")
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            if encoding != "utf-8" or not new.isascii():
                raise ToolFailed(f"Not edited: {name} is not UTF-8. Write only ASCII.") from None
            text = data.decode(encoding := "latin-1")
        if "\r\n" in text and ("\n" not in old or old not in text):
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        count = text.count(old) if old else 0
        if count == 0 or (count > 1 and not everywhere):
            remedy = "Add lines around it, or set everywhere." if count else "Copy it exactly."
            if not count and (bare := without_numbers(old)) and bare in text:
                remedy = "It has read_file's line numbers. Leave them out of `old` and `new`."
            raise ToolFailed(f"Not edited: `old` is in {name} {count} times. {remedy}")
        if len(text) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise ToolFailed(f"{name} would be over {MAX_FILE_BYTES:,} bytes.")
        return text.replace(old, new).encode(encoding), count

    def _read(self, path: str, first: int) -> tuple[Path, bytes, list[str]]:
        file = self._root.locate(path)
        data = self._root.read(file)
        lines = self._root.text(file, data).removesuffix("\n").split("\n")
        if first > len(lines):
            raise ToolFailed(f"{path} has only {len(lines)} lines.")
        return file, data, lines

    def _files(self, path: str, glob: str) -> Iterator[Path]:
        pattern = glob.replace("**/", "*")  # fnmatch's * crosses folders, and matches none too
        deadline = time.monotonic() + _MAX_WALK_S
        for file in self._root.walk(path):
            if time.monotonic() > deadline:
                raise TimeoutError
            if any(fnmatch(name, pattern) for name in (file.name, self._root.name(file))):
                yield file


def _reader(function: Callable[..., object], name: str) -> Tool:
    return tool(function, name=name, effect="read_only", concurrency=_READS_AT_ONCE, untrusted=True)


def _listing(title: str, lines: Iterator[str], most: int) -> str:
    found: list[str] = []
    try:
        found += islice(lines, most + 1)
        more = len(found) > most
    except TimeoutError:
        more = True
    count = (
        f"the first {len(found[:most])}. Narrow the path or glob for more" if more else len(found)
    )
    return "\n".join([f"{title}: {count}", *found[:most]])


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
