"""A file of saved logins, in Playwright's format, which several sessions can share."""

import json
import threading
from pathlib import Path
from typing import Any

from weir.bus.errors import ConfigError

from .._root import write_whole

_KEYS = {"cookies": ("name", "domain", "path"), "origins": ("origin",)}
_SAVING = threading.Lock()


def load_logins(path: Path) -> Any:
    try:
        state = json.loads(path.read_bytes())
        return {part: list(_by_key(state, part).values()) for part in _KEYS}
    except FileNotFoundError:
        return {part: [] for part in _KEYS}
    except (OSError, ValueError, LookupError, TypeError):
        raise ConfigError(f"{path} is not a file of saved logins. Name another.") from None


def save_logins(path: Path, before: Any, after: Any) -> None:
    """Write only what this session has changed, so that it does not undo another's login."""
    with _SAVING:
        saved, merged = load_logins(path), {}
        for part in _KEYS:
            now, old, new = (_by_key(state, part) for state in (saved, before, after))
            now |= {key: item for key, item in new.items() if old.get(key) != item}
            merged[part] = [item for key, item in now.items() if key in new or key not in old]
        write_whole(path, json.dumps(merged).encode(), 0o600)


def _by_key(state: Any, part: str) -> dict[tuple[str, ...], Any]:
    return {tuple(item[key] for key in _KEYS[part]): item for item in state[part]}
