"""Origins, which are what the browser may reach and where a secret may be typed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from weir.bus.errors import ConfigError


def origin_of(url: str) -> str | None:
    """The URL's origin with its port spelt out, or `None` if it is not an HTTP or HTTPS URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and "\\" not in parts.netloc:
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            return (
                f"{parts.scheme}://{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
            )
    return None


def checked(origins: Sequence[str], setting: str = "origins") -> list[str]:
    found = [origin_of(origin) for origin in origins if not re.search(r"[*,;\s]", origin)]
    if isinstance(origins, str) or not origins or len(list(filter(None, found))) < len(origins):
        raise ConfigError(
            f"{origins!r} is not a list of origins. Spell out each, as in ['https://example.com'].",
            setting=setting,
        )
    return [origin for origin in found if origin]
