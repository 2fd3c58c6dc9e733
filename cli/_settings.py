"""Settings from a `.env` file in the working directory."""

import codecs
import io
import os
from pathlib import Path

from dotenv.main import resolve_variables
from dotenv.parser import parse_stream

from weir.bus import ConfigError

MAX_FILE_BYTES = 1_000_000


def load_dotenv(path: Path = Path(".env")) -> None:
    """Fill in what the environment leaves unset. A blank value, in either, counts as unset."""
    if not path.is_file():
        return
    pairs = []
    for line in parse_stream(io.StringIO(read_text(path), newline=None)):
        if line.error or (line.key and (line.value is None or "\0" in line.key + line.value)):
            # The line itself is not shown, since it is likely to hold a key.
            blank = line.original.string.removesuffix(line.original.string.lstrip())
            number = line.original.line + blank.count("\n")
            raise ConfigError(f"{path}, line {number}: write it as NAME=value, or remove it.")
        if line.key and line.value and line.value.strip():
            pairs.append((line.key, line.value))
    for name, value in resolve_variables(pairs, override=False).items():
        if value and not os.environ.get(name, "").strip():
            os.environ[name] = value


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read a file as editors save it: UTF-8 or UTF-16, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise ConfigError(f"{path} is over {max_bytes:,} bytes. Is it the right file?")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
