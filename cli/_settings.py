"""Settings from a `.env` file in the working directory."""

import io
import os
from pathlib import Path

from dotenv.main import resolve_variables
from dotenv.parser import parse_stream

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import read_text

MAX_FILE_BYTES = 1_000_000


def load_dotenv(path: Path = Path(".env")) -> None:
    """Fill in what the environment leaves unset. A blank value, in either, counts as unset."""
    if not path.is_file():
        return
    pairs = []
    for line in parse_stream(io.StringIO(read_text(path, MAX_FILE_BYTES))):
        if line.error or (line.key and (line.value is None or "\0" in line.key + line.value)):
            # The line itself is not shown, since it is likely to hold a key.
            blank = line.original.string.removesuffix(line.original.string.lstrip())
            number = line.original.line + blank.count("\n")
            raise ConfigError(f"{path}, line {number}: write it as NAME=value, or remove it.")
        if line.key and line.value and line.value.strip():
            pairs.append((line.key, line.value))
    for name, value in resolve_variables(pairs, override=False).items():
        if value and not os.environ.get(name, "").strip():
            # Passing UTF-8 bytes keeps the value intact, even in a locale that cannot encode it.
            os.environ[name] = os.fsdecode(value.encode())
