"""A tool that runs declared commands."""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import anyio
from anyio.abc import Process

from weir.bus.errors import ConfigError

from .._limits import require_positive
from .._tools.convert import tool
from .._tools.results import ToolFailed
from .._tools.tool import Tool
from ._root import Root

_KEPT_BYTES = 5_000  # of the output's start, and as many of its end
_SHELL_WORDS = {"|", "||", "&&", "&", ";", ">", ">>", "<", "2>&1"}
_SENSITIVE = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^AWS_|HEADERS$", re.IGNORECASE)


def command_tool(root: Root, commands: Sequence[str], timeout: float) -> Tool:
    require_positive("The timeout of run_command", timeout, whole=False)
    if isinstance(commands, str) or not commands:
        raise ConfigError("run_command needs a list of commands, such as ['pytest -q'].")
    declared = {command: words_of(command) for command in commands}

    async def run_command(command: str, paths: tuple[str, ...] = ()) -> str:
        """Run one of these commands. One that ends in `...` takes `paths` in that place."""
        *words, last = declared[command]
        if paths and last != "...":
            raise ToolFailed("This command takes no paths.")
        # With ./ before it, no path can pass for an option.
        given = [f"./{root.name(root.locate(path))}" for path in paths] if last == "..." else [last]
        return await _run([*words, *given], root, timeout)

    choices: Any = Literal[tuple(declared)]
    run_command.__annotations__["command"] = choices
    return tool(run_command, untrusted=True)


def words_of(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise ConfigError(f"The command {command!r} cannot be read: {error}.") from None
    chained = any(word.endswith(";") and " " not in word for word in words)
    if not words or "=" in words[0] or chained or _SHELL_WORDS.intersection(words):
        raise ConfigError(
            f"{command!r} is not a program with its arguments. There is no shell: put variables, "
            "pipes and redirections in a script, and name that."
        )
    if "..." in (words[0], *words[:-1]):
        raise ConfigError(f"In {command!r}, put the `...` last, after the program.")
    return words


def search_path() -> str:
    """`PATH` with this Python's folder first, as if its environment were activated."""
    return os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])


async def _run(words: list[str], root: Root, timeout: float) -> str:
    # The command may run code that a model has just written, so it is given no keys.
    env = {name: value for name, value in os.environ.items() if not _SENSITIVE.search(name)}
    try:
        process = await anyio.open_process(
            words,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            cwd=root.path,
            env={**env, "PATH": search_path()},
            start_new_session=True,
        )
    except OSError as error:
        raise ConfigError(f"{words[0]} cannot be run: {error.strerror}. Install it.") from None
    start, end, size = b"", b"", 0
    try:
        with anyio.move_on_after(timeout) as scope:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_end_what_it_left, process)
                async for chunk in process.stdout or ():  # type: ignore[union-attr]
                    room = _KEPT_BYTES - len(start)
                    start, end = start + chunk[:room], (end + chunk[room:])[-_KEPT_BYTES:]
                    size += len(chunk)
    finally:
        _kill(process)
        with anyio.move_on_after(5, shield=True):
            await process.aclose()
    gap = size - len(start) - len(end)
    output = (start + f"\n[{gap:,} bytes left out]\n".encode() * bool(gap) + end).decode(
        errors="replace"
    )
    if scope.cancelled_caught:
        raise ToolFailed(f"{shlex.join(words)} was stopped after {timeout:g} s.\n{output}")
    return f"Exit status {process.returncode}: {shlex.join(words)}\n{output}"


async def _end_what_it_left(process: Process) -> None:
    """Kill the command's children once it has exited, since one could hold its pipe open."""
    while process.returncode is None:
        await anyio.sleep(0.02)
    _kill(process)


def _kill(process: Process) -> None:
    """Kill the whole process group, so that nothing that the command started outlives the call."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
