"""Names as providers take them: up to 64 ASCII letters, digits, '_' or '-'."""

import re


def tool_name(name: str) -> str:
    """What a model calls the tool of this name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
