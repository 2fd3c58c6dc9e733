"""Reading a text file that a person wrote."""

import codecs
from pathlib import Path

from ..errors import ConfigError


def read_text(path: Path, max_bytes: int) -> str:
    """Read a text file as editors save it, in UTF-8 or UTF-16 and with any line endings.

    Every line ending becomes a line feed.

    Raises:
        ConfigError: The file cannot be read or decoded, or is over `max_bytes`.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise ConfigError(f"{path} is over {max_bytes:,} bytes. Is it the right file?")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
