"""Variables in a value, which keep keys and one machine's paths out of a file."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from .values import Value

_BRACED = (
    r"\$\{(?:env:)?(?P<name>\w+)(?::-(?P<default>[^{}]*))?\}"
    r"|\$\{\{ *(?:(?:secrets|vars?|env)\.(?P<stored>\w+)|(?P<workspace>github\.workspace)) *\}\}"
    r"|\$\{input:(?P<asked>[^{}]+)\}"
)
_BARE = r"|\$(?P<bare>[A-Z_][A-Z0-9_]*)"


def expanded(entry: Value, root: Path, *, bare: bool = False, kept: Collection[str] = ()) -> str:
    """The text of `entry`, with variables such as `${NAME}` replaced from the environment.

    With `bare`, `$NAME` is replaced too. Otherwise that is left for a program such as a shell. A
    name in `kept` that is not set is left as it is written, instead of being a mistake.
    """
    folders = {
        **dict.fromkeys(("workspaceFolder", "github.workspace", "CLAUDE_PROJECT_DIR"), root),
        "CLAUDE_PLUGIN_ROOT": entry.path.parent.absolute(),
        "userHome": os.path.expanduser("~"),
    }

    def value(match: re.Match[str]) -> str:
        if match["asked"]:
            raise entry.mistake(
                f"only an editor can ask for {match[0]}. Write ${{NAME}}, and set that variable."
            )
        name = match["name"] or match["stored"] or match["workspace"] or match["bare"]
        found = os.environ.get(name, "").strip() or folders.get(name) or match["default"]
        if found is None and name in kept:
            return match[0]
        if found is None:
            raise entry.mistake(f"{name} is not set. Set it in the environment or in .env.")
        return str(found)

    return re.sub(_BRACED + _BARE * bare, value, entry.text())
