"""Names as providers take them: up to 64 ASCII letters, digits, '_' or '-'."""

import hashlib
import re


def tool_name(name: str) -> str:
    """What a model calls the tool of this name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def unique_name(name: str) -> str:
    """Like `tool_name`, but a non-ASCII name gets a digest, so that two such names differ."""
    if name.isascii():
        return tool_name(name)
    left = "_".join(re.findall("[A-Za-z][A-Za-z0-9]*", name))[:50]
    return f"{left or 'tool'}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
